// SPDX-License-Identifier: GPL-2.0

//! The stable codes by which programs tell refusals apart, and the errno of each.
//!
//! A code never changes its spelling or its errno. docs/interface.md gives the cause of each.

use core::fmt::{self, Display, Formatter};

/// The errno of a refusal. The values are those in Linux's `errno-base.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errno {
    NotPermitted = 1,
    NoFile = 2,
    NoProcess = 3,
    Io = 5,
    NoMemory = 12,
    Busy = 16,
    Exists = 17,
    NoDevice = 19,
    Invalid = 22,
    NoSpace = 28,
}

/// Declares [`Code`] from a table of each variant's spelling and errno.
macro_rules! codes {
    ($($variant:ident = $spelling:literal, $errno:ident;)*) => {
        /// The kind of a refusal. Refusals that call for the same reaction share a code.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code {
            $($variant,)*
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The code as it appears in a reply.
            pub fn spelling(self) -> &'static str {
                match self {
                    $(Self::$variant => $spelling,)*
                }
            }

            /// The error that the refused system call returns.
            pub fn errno(self) -> Errno {
                match self {
                    $(Self::$variant => Errno::$errno,)*
                }
            }
        }
    };
}

codes! {
    UnknownCommand = "unknown-command", Invalid;
    BadSyntax = "bad-syntax", Invalid;
    BadEvent = "bad-event", Invalid;
    TooManyEvents = "too-many-events", Invalid;
    NeedsProcess = "needs-process", Invalid;
    UnsupportedEvent = "unsupported-event", Invalid;
    AmbiguousEvent = "ambiguous-event", Invalid;
    NeedsSharedMode = "needs-shared-mode", Invalid;
    NoOverflowInterrupt = "no-overflow-interrupt", Invalid;
    CannotProbe = "cannot-probe", Invalid;
    NoProgram = "no-program", NoFile;
    NoProcess = "no-process", NoProcess;
    ProcessExited = "process-exited", NoProcess;
    NoTarget = "no-target", NoProcess;
    AlreadyCounted = "already-counted", Exists;
    TooManyTargets = "too-many-targets", NoSpace;
    TooManyThreads = "too-many-threads", NoSpace;
    TooManyExits = "too-many-exits", NoSpace;
    TooManySites = "too-many-sites", NoSpace;
    OverUserLimit = "over-user-limit", NoSpace;
    OtherMode = "other-mode", Busy;
    OtherPeriod = "other-period", Busy;
    CountersTaken = "counters-taken", Busy;
    PmuBusy = "pmu-busy", Busy;
    LogBusy = "log-busy", Busy;
    NoPmu = "no-pmu", NoDevice;
    PmuNotWorking = "pmu-not-working", NoDevice;
    NoPerfDriver = "no-perf-driver", NoDevice;
    NoKernelFeature = "no-kernel-feature", NoDevice;
    NotPermitted = "not-permitted", NotPermitted;
    NeedsSysAdmin = "needs-sys-admin", NotPermitted;
    NoMemory = "no-memory", NoMemory;
    CountersDisturbed = "counters-disturbed", Io;
    KernelError = "kernel-error", Io;
}

impl Code {
    /// The code that is spelled `text`, if this version knows one.
    #[allow(dead_code)] // The module only writes codes; the `pmccount` command reads them.
    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|code| code.spelling() == text)
    }
}

impl Display for Code {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.spelling())
    }
}
