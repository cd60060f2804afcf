// SPDX-License-Identifier: GPL-2.0

//! The two ways in which pmccount can use the PMU.

use core::fmt::{self, Display, Formatter};

/// Who programs the counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// pmccount.
    Raw,
    /// perf, for pmccount.
    Shared,
}

impl Display for Mode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Raw => "raw",
            Self::Shared => "shared",
        })
    }
}
