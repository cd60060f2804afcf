// SPDX-License-Identifier: GPL-2.0

//! Exit statuses.

use rustix::process::{self, Resource, Rlimit};
use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

/// How a process ended, or how this one is to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Code(i32),
    Signal(i32),
}

impl Ending {
    pub const SUCCESS: Self = Self::Code(0);
    /// A check failed.
    pub const FAILURE: Self = Self::Code(1);
    /// pmccount itself could not do its job.
    pub const TROUBLE: Self = Self::Code(125);

    /// This ending, or `other` if this one is a success.
    pub fn or(self, other: Self) -> Self {
        if self == Self::SUCCESS {
            other
        } else {
            self
        }
    }

    /// Ends this process in the same way.
    pub fn exit(self) -> ! {
        std::process::exit(match self {
            Self::Code(code) => code,
            Self::Signal(number) => {
                // A core of this process would replace the command's.
                _ = process::setrlimit(
                    Resource::Core,
                    Rlimit {
                        current: Some(0),
                        maximum: Some(0),
                    },
                );
                _ = signal_hook::low_level::emulate_default_handler(number);
                128 + number
            }
        })
    }
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        status
            .signal()
            .map_or(Self::Code(status.code().unwrap_or(1)), Self::Signal)
    }
}
