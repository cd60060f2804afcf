// SPDX-License-Identifier: GPL-2.0

//! The name of a function or a region.

use crate::text::{escape_with, quoted};
use std::{ffi::OsStr, fmt, os::unix::ffi::OsStrExt};

/// A function or a region, by its name. It is displayed as words such as `the region 'parse'`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SpanOf {
    /// A function.
    Function(String),
    /// A region.
    Region(Vec<u8>),
}

impl SpanOf {
    /// The word `function` or `region`, and the name.
    pub fn kind_and_name(&self) -> (&'static str, &[u8]) {
        match self {
            Self::Function(name) => ("function", name.as_bytes()),
            Self::Region(name) => ("region", name),
        }
    }

    /// A label such as `region.parse`, in which the characters in `special` are escaped too.
    pub fn label(&self, special: &str) -> String {
        let (kind, name) = self.kind_and_name();
        format!("{kind}.{}", escape_with(name, special))
    }
}

impl fmt::Display for SpanOf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = self.kind_and_name();
        write!(f, "the {kind} {}", quoted(OsStr::from_bytes(name)))
    }
}
