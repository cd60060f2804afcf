// SPDX-License-Identifier: GPL-2.0

//! Writing the metrics as OpenMetrics, or in Prometheus's older text format.

use std::{
    fmt::Write,
    hash::{DefaultHasher, Hash, Hasher},
};

/// The most bytes of a label's value that are written. Any user can make thousands of long names.
const LONGEST_VALUE: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Format {
    OpenMetrics,
    Prometheus,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Self::Prometheus => "text/plain; version=0.0.4; charset=utf-8",
        }
    }
}

/// The value of a label for `name`.
///
/// A label must be UTF-8, and two names must not get the same one. So a byte that is not UTF-8 or is
/// part of a control character becomes U+FFFD and two hex digits, as does each byte of a real U+FFFD. A
/// long name is cut short, and ends in a hash of the whole.
pub fn label_value(name: &[u8]) -> String {
    let mut value = String::new();
    let text = &mut value;
    let mark = |text: &mut String, bytes: &[u8]| {
        for byte in bytes {
            _ = write!(text, "\u{fffd}{byte:02x}");
        }
    };
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            if text.len() >= LONGEST_VALUE {
                break;
            }
            match character {
                '\n' => text.push(character),
                _ if character.is_control() || character == char::REPLACEMENT_CHARACTER => {
                    mark(text, character.encode_utf8(&mut [0; 4]).as_bytes())
                }
                _ => text.push(character),
            }
        }
        if text.len() >= LONGEST_VALUE {
            let mut hasher = DefaultHasher::new();
            name.hash(&mut hasher);
            _ = write!(text, "\u{fffd}~{:016x}", hasher.finish());
            break;
        }
        mark(text, chunk.invalid());
    }
    value
}

/// The text of some labels, as in `cgroup="/",event="cycles"`. It is made once for each series.
pub fn labels<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> String {
    let mut text = String::new();
    for (key, value) in pairs {
        text.extend([if text.is_empty() { "" } else { "," }, key, "=\""]);
        for character in label_value(value).chars() {
            match character {
                '\\' | '"' | '\n' => text.extend(character.escape_default()),
                _ => text.push(character),
            }
        }
        text.push('"');
    }
    text
}

/// The body of an answer, while it is being written.
pub struct Body {
    format: Format,
    text: String,
    /// The name of the metric whose samples come next.
    name: &'static str,
}

impl Body {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            text: String::new(),
            name: "",
        }
    }

    /// Begins the metric `name`, which is a counter if it ends in `_total`, and otherwise a gauge.
    pub fn metric(&mut self, name: &'static str, help: &str) {
        let (family, kind) = match (name.strip_suffix("_total"), self.format) {
            (Some(family), Format::OpenMetrics) => (family, "counter"),
            (Some(_), Format::Prometheus) => (name, "counter"),
            (None, _) => (name, "gauge"),
        };
        _ = writeln!(self.text, "# HELP {family} {help}\n# TYPE {family} {kind}");
        self.name = name;
    }

    /// Writes a sample as far as its value. Each of `labels` is from [`labels`].
    fn start_sample(&mut self, labels: &[&str]) {
        self.text.push_str(self.name);
        for (index, labels) in labels.iter().enumerate() {
            self.text.push(if index == 0 { '{' } else { ',' });
            self.text.push_str(labels);
        }
        self.text
            .push_str(if labels.is_empty() { " " } else { "} " });
    }

    pub fn sample(&mut self, labels: &[&str], value: u128) {
        self.start_sample(labels);
        self.text.push_str(itoa::Buffer::new().format(value));
        self.text.push('\n');
    }

    /// Writes a sample in seconds, with every digit.
    pub fn seconds(&mut self, labels: &[&str], nanoseconds: u128) {
        self.start_sample(labels);
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(nanoseconds);
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(9));
        let whole = if whole.is_empty() { "0" } else { whole };
        self.text
            .extend([whole, ".", &"000000000"[fraction.len()..], fraction, "\n"]);
    }

    pub fn finish(self) -> String {
        self.text + "# EOF\n"
    }
}

#[test]
fn a_name_stays_inside_its_quotes_and_is_like_no_other() {
    let mut body = Body::new(Format::Prometheus);
    body.metric("m_total", "h");
    for name in [&b"a\"} 9\n\\"[..], b"\xff\r", "\u{fffd}ff".as_bytes()] {
        body.sample(&[&labels([("cgroup", name)])], 1);
    }
    let expected = [
        "# HELP m_total h",
        "# TYPE m_total counter",
        r#"m_total{cgroup="a\"} 9\n\\"} 1"#,
        "m_total{cgroup=\"\u{fffd}ff\u{fffd}0d\"} 1",
        "m_total{cgroup=\"\u{fffd}ef\u{fffd}bf\u{fffd}bdff\"} 1",
        "# EOF\n",
    ];
    assert_eq!(body.finish(), expected.join("\n"));
}

#[test]
fn seconds_keep_every_nanosecond() {
    let mut body = Body::new(Format::OpenMetrics);
    for nanoseconds in [0, 5_000, 999_999_999, 12_000_000_034] {
        body.seconds(&[], nanoseconds);
    }
    assert_eq!(
        body.text,
        " 0.000000000\n 0.000005000\n 0.999999999\n 12.000000034\n"
    );
}

#[test]
fn long_names_are_cut_short_and_still_differ() {
    for filler in [b'a', 1, 0xff] {
        let [one, two] =
            [b"1", b"2"].map(|end| labels([("a", &[&[filler; 4000], &end[..]].concat()[..])]));
        assert!(one.len() < 1100 && one != two);
    }
}
