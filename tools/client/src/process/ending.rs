// SPDX-License-Identifier: GPL-2.0

//! Exit statuses.

use rustix::process::{self, Resource, Rlimit};
use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

/// How a child process ended, or how this process should end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With this exit status.
    Code(i32),
    /// By this signal.
    Signal(i32),
}

impl Ending {
    /// All went well.
    pub const SUCCESS: Self = Self::Code(0);
    /// A check failed.
    pub const FAILURE: Self = Self::Code(1);
    /// The usage was wrong. clap exits with the same status.
    pub const USAGE: Self = Self::Code(2);
    /// pmccount could not count, or the counts can't be trusted.
    pub const TROUBLE: Self = Self::Code(125);

    /// Returns `self` if it is a failure, and `other` otherwise.
    pub fn or(self, other: Self) -> Self {
        if self == Self::SUCCESS {
            other
        } else {
            self
        }
    }

    /// Exits with this code, or kills this process with this signal.
    pub fn exit(self) -> ! {
        std::process::exit(match self {
            Self::Code(code) => code,
            Self::Signal(number) => {
                // A core dump of this process would overwrite the counted command's.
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

/// The C library's words for a signal that can end a process.
pub fn describe_signal(number: i32) -> String {
    const WORDS: [&str; 15] = [
        "Hangup",
        "Interrupt",
        "Quit",
        "Illegal instruction",
        "Trace/breakpoint trap",
        "Aborted",
        "Bus error",
        "Floating point exception",
        "Killed",
        "User defined signal 1",
        "Segmentation fault",
        "User defined signal 2",
        "Broken pipe",
        "Alarm clock",
        "Terminated",
    ];
    let words = WORDS.get((number as usize).wrapping_sub(1));
    words.map_or(format!("Signal {number}"), |&words| words.into())
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        status
            .signal()
            .map_or(Self::Code(status.code().unwrap_or(1)), Self::Signal)
    }
}
