// SPDX-License-Identifier: GPL-2.0

//! The two ways in which pmccount can use the PMU.

use core::fmt::{self, Display, Formatter};

/// The mode, which determines who programs the counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// pmccount programs the counters and handles their overflows, and perf can't use the PMU.
    Raw,
    /// perf programs the counters on pmccount's behalf, and pmccount reads them.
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
