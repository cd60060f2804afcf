// SPDX-License-Identifier: GPL-2.0

//! The names of targets, as they appear in commands, replies and file names.

use core::fmt::{self, Display, Formatter};

/// A target's name, such as `1234` or `all`.
///
/// When a new target has the same PID as an ended one, the older result is renamed to `1234.1`,
/// then to `1234.2`, and so on. An owned target's name has a serial number instead, as in `1234@7`,
/// and never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name {
    /// The process, or 0 for a system-wide target.
    pub pid: u32,
    /// The number after the dot, or 0 if there is none.
    pub age: u32,
    /// The number after the `@`, or 0 if the target is not owned.
    pub serial: u32,
}

impl Name {
    /// The name that a new target of process `pid` has, unless it is owned.
    pub const fn of(pid: u32) -> Self {
        Self {
            pid,
            age: 0,
            serial: 0,
        }
    }

    /// Whether this is the name of a system-wide target.
    pub fn is_all(self) -> bool {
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
