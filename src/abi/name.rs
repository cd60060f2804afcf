// SPDX-License-Identifier: GPL-2.0

//! The names of targets, as they appear in commands, replies and file names.

use core::fmt::{self, Display, Formatter};

/// The name of a result: `1234`, or `1234.2` once its number has been reused twice, or `all`.
///
/// That of an owned target has a serial number, as in `1234@7`, and never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Name {
    pub(crate) pid: u32,
    pub(crate) age: u32,
    pub(crate) serial: u32,
}

impl Name {
    /// The result of `add all`.
    pub(crate) const ALL: Self = Self::of(0);

    /// The name that a new target of process `pid` has, unless it is owned.
    pub(crate) const fn of(pid: u32) -> Self {
        Self {
            pid,
            age: 0,
            serial: 0,
        }
    }

    /// Whether it is a result of all tasks.
    pub(crate) fn is_all(self) -> bool {
        self.pid == 0
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.pid {
            0 => f.write_str("all")?,
            pid => write!(f, "{pid}")?,
        }
        match (self.age, self.serial) {
            (0, 0) => Ok(()),
            (age, 0) => write!(f, ".{age}"),
            (_, serial) => write!(f, "@{serial}"),
        }
    }
}
