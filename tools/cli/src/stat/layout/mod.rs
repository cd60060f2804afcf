// SPDX-License-Identifier: GPL-2.0

//! The two layouts of a report, each as text, separated columns and JSON.

mod native;
mod parts;
mod perf;

pub use parts::{table_of_runs, Layout};

use crate::digits::Digits;
use pmccount_client::Split;

/// Whose layout and exit statuses are used. The counting is the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Native,
    Perf,
}

impl Style {
    pub fn layout(self, digits: Digits, split: Split) -> Box<dyn Layout> {
        match self {
            Self::Native => Box::new(native::Native(digits)),
            Self::Perf => Box::new(perf::Perf { digits, split }),
        }
    }
}
