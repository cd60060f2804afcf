// SPDX-License-Identifier: GPL-2.0

//! The name of a kind of core, such as `cpu_atom` or `armv8_cortex_a53`.

use core::fmt::{self, Display, Formatter};

/// Up to 24 lower-case letters, digits and underscores, padded with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CoreName([u8; 24]);

impl CoreName {
    /// `cpu`, which in an event stands for every kind of core.
    pub const ANY: Self = Self::of("cpu");

    /// Makes a name from a constant that is known to be one.
    pub const fn of(text: &str) -> Self {
        let (mut name, mut at) = ([0; 24], 0);
        while at < text.len() {
            name[at] = text.as_bytes()[at];
            at += 1;
        }
        Self(name)
    }

    /// Makes a name from `text`, in any letter case, if it is one.
    pub fn new(text: &[u8]) -> Option<Self> {
        let mut name = [0; 24];
        name.get_mut(..text.len())?.copy_from_slice(text);
        name.make_ascii_lowercase();
        let is_allowed = |&byte: &u8| byte.is_ascii_alphanumeric() || byte == b'_';
        (!text.is_empty() && text.iter().all(is_allowed)).then_some(Self(name))
    }

    pub fn as_str(&self) -> &str {
        let text = self.0.split(|&byte| byte == 0).next().unwrap_or_default();
        core::str::from_utf8(text).unwrap_or_default()
    }
}

impl Display for CoreName {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
