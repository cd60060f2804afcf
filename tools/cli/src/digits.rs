// SPDX-License-Identifier: GPL-2.0

//! Writes numbers as the user's locale does.

use num_format::{CustomFormat, Grouping, Locale, SystemLocale, ToFormattedString};
use std::borrow::Cow;

/// A way to write numbers.
#[derive(Clone)]
pub struct Digits {
    grouping: Option<CustomFormat>,
    decimal_mark: Cow<'static, str>,
}

impl Digits {
    /// No groups, and a point before the fraction.
    pub fn plain() -> Self {
        Self {
            grouping: None,
            decimal_mark: ".".into(),
        }
    }

    /// As `LC_NUMERIC` says. Like the C library, this takes a locale that is not installed to be C.
    pub fn of_locale() -> Self {
        SystemLocale::default().map_or(Self::plain(), |locale| Self {
            decimal_mark: locale.decimal().to_string().into(),
            grouping: (locale.grouping() != Grouping::Posix && !locale.separator().is_empty())
                .then(|| locale.into()),
        })
    }

    /// The same, without groups.
    pub fn ungrouped(self) -> Self {
        Self {
            grouping: None,
            ..self
        }
    }

    /// The same, with commas between the thousands if it has no groups of its own.
    pub fn always_grouped(self) -> Self {
        let commas = (self.decimal_mark == ".").then(|| Locale::en.into());
        Self {
            grouping: self.grouping.or(commas),
            ..self
        }
    }

    pub fn whole(&self, number: u64) -> String {
        match &self.grouping {
            Some(format) => number.to_formatted_string(format),
            None => itoa::Buffer::new().format(number).into(),
        }
    }

    /// Writes `number` with `places` digits after the decimal mark, and no groups.
    pub fn fraction(&self, number: f64, places: usize) -> String {
        format!("{number:.places$}")
            .replace('.', &self.decimal_mark)
            .replace("NaN", "nan")
    }

    /// Writes `nanoseconds` as milliseconds, with groups and two places.
    pub fn milliseconds(&self, nanoseconds: u64) -> String {
        let hundredths = nanoseconds.saturating_add(5_000) / 10_000;
        format!(
            "{}{}{:02}",
            self.whole(hundredths / 100),
            self.decimal_mark,
            hundredths % 100
        )
    }
}

/// Writes a number with commas between its thousands, in any locale.
pub fn grouped(number: u64) -> String {
    Digits::plain().always_grouped().whole(number)
}

/// Writes a number in five characters at most, as in `987`, `12.3k` and `4.56G`.
pub fn abbreviated(number: u64) -> String {
    let (mut scaled, mut prefix) = (number as f64, "");
    for larger in ["k", "M", "G", "T", "P", "E"] {
        if scaled < 999.5 {
            break;
        }
        (scaled, prefix) = (scaled / 1000.0, larger);
    }
    let places = match scaled {
        _ if prefix.is_empty() => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{scaled:.places$}{prefix}")
}

/// Like [`grouped`], but rounds the number and writes its sign.
pub fn signed(number: f64) -> String {
    let digits = grouped(number.abs().round() as u64);
    match number.round() {
        0.0 => digits,
        ..0.0 => format!("-{digits}"),
        _ => format!("+{digits}"),
    }
}

#[test]
fn a_count_keeps_every_digit_and_milliseconds_round() {
    let digits = Digits::plain().always_grouped();
    assert_eq!(digits.whole(u64::MAX), "18,446,744,073,709,551,615");
    assert_eq!(digits.milliseconds(1_999_995_000), "2,000.00");
    assert_eq!(digits.ungrouped().milliseconds(1_234_054_999), "1234.05");
}

#[test]
fn a_difference_has_its_sign() {
    assert_eq!(
        [-1234.4, -0.2, 1e6].map(signed),
        ["-1,234", "0", "+1,000,000"]
    );
}

#[test]
fn an_abbreviation_has_three_digits() {
    let numbers = [999, 1000, 9996, 999_500, 4_564_000_000, u64::MAX];
    assert_eq!(
        numbers.map(abbreviated),
        ["999", "1.00k", "10.0k", "1.00M", "4.56G", "18.4E"]
    );
}
