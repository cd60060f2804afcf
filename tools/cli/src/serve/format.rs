// SPDX-License-Identifier: GPL-2.0

//! Writing the metrics as OpenMetrics, or in Prometheus's older text format.

use prometheus_client::{
    collector::Collector,
    encoding::{text::encode, DescriptorEncoder},
    metrics::MetricType,
    registry::Registry,
};
use std::fmt::{self, Write};

#[derive(Clone, Copy)]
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

/// The names and values of a sample's labels. Each value is from [`label_value`].
pub type Labels = Vec<(&'static str, String)>;

/// The samples that have one name.
#[derive(Debug)]
pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    pub kind: MetricType,
    pub samples: Vec<(Labels, u64)>,
}

impl Collector for Metric {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let mut family = encoder.encode_descriptor(self.name, self.help, None, self.kind)?;
        let is_counter = matches!(self.kind, MetricType::Counter);
        self.samples.iter().try_for_each(|(labels, value)| {
            let write = |sample: &mut prometheus_client::encoding::MetricEncoder| match is_counter {
                true => sample.encode_counter::<Labels, _, u64>(value, None),
                false => sample.encode_gauge(value),
            };
            match labels.is_empty() {
                true => write(&mut family),
                false => write(&mut family.encode_family(labels)?),
            }
        })
    }
}

/// Escapes `name` for use between a label's quotes, which the library leaves to its caller.
///
/// A label must be UTF-8, and two names must not get the same one. So a byte that is not UTF-8 or is
/// part of a control character becomes U+FFFD and two hex digits, as does each byte of a real U+FFFD.
pub fn label_value(name: &[u8]) -> String {
    let mut text = String::new();
    let mark = |text: &mut String, bytes: &[u8]| {
        bytes
            .iter()
            .for_each(|byte| _ = write!(text, "\u{fffd}{byte:02x}"))
    };
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\\' | '"' | '\n' => text.extend(character.escape_default()),
                _ if character.is_control() || character == char::REPLACEMENT_CHARACTER => {
                    mark(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes())
                }
                _ => text.push(character),
            }
        }
        mark(&mut text, chunk.invalid());
    }
    text
}

/// The body of a response with `metrics`, in each [`Format`].
pub fn bodies(metrics: Vec<Metric>) -> Result<[String; 2], fmt::Error> {
    let is_counter = |metric: &&Metric| matches!(metric.kind, MetricType::Counter);
    let counters: Vec<_> = metrics
        .iter()
        .filter(is_counter)
        .map(|metric| metric.name)
        .collect();
    let (mut registry, mut text) = (Registry::default(), String::new());
    metrics
        .into_iter()
        .for_each(|metric| registry.register_collector(Box::new(metric)));
    encode(&mut text, &registry)?;
    let open_metrics = text.clone();
    // The older format differs only in that a counter is described under the name of its samples.
    for name in counters {
        for keyword in ["HELP", "TYPE"] {
            let line = format!("# {keyword} {name} ");
            let start = text
                .match_indices(&line)
                .map(|(start, _)| start)
                .find(|&start| start == 0 || text[..start].ends_with('\n'));
            text.insert_str(start.ok_or(fmt::Error)? + line.len() - 1, "_total");
        }
    }
    Ok([open_metrics, text])
}

#[test]
fn a_name_stays_inside_its_quotes_and_is_like_no_other() {
    let sample = |name: &[u8]| (vec![("cgroup", label_value(name))], 1);
    let names: [&[u8]; 3] = [b"a\"} 9\n\\", b"\xff\r", "\u{fffd}ff".as_bytes()];
    let metric = Metric {
        name: "m",
        help: "h",
        kind: MetricType::Counter,
        samples: names.map(sample).into(),
    };
    let expected = [
        "# HELP m_total h",
        "# TYPE m_total counter",
        r#"m_total{cgroup="a\"} 9\n\\"} 1"#,
        "m_total{cgroup=\"\u{fffd}ff\u{fffd}0d\"} 1",
        "m_total{cgroup=\"\u{fffd}ef\u{fffd}bf\u{fffd}bdff\"} 1",
        "# EOF\n",
    ];
    assert_eq!(
        bodies(vec![metric]).unwrap()[Format::Prometheus as usize],
        expected.join("\n")
    );
}
