// SPDX-License-Identifier: GPL-2.0

//! The reasons for which a result can be `valid no`.

use super::{refusal::Refusal, register::RegisterName};
use core::fmt::{self, Display, Formatter};

/// Something that has made counts wrong, or may have. Each `u32` is the number of a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code)] // A table has no reason, so it is the command that gives the last two.
pub enum Flaw {
    /// A register no longer holds the value that was programmed.
    Overwritten(u32, RegisterName),
    /// A counter changed by more than the CPU could have counted.
    Jumped(u32),
    /// A running counter has stopped counting, as when a hypervisor takes it away.
    StoodStill(u32),
    /// perf descheduled one of shared mode's pinned events.
    Evicted(u32),
    /// An overflow was handled so late that the counter may have wrapped a second time.
    LateCarry(u32),
    /// The counters could not be started on a CPU that came online.
    CannotCount(Refusal),
    /// One of the target's threads could not be tracked, so its counts are missing.
    ThreadMissed(Refusal),
    /// A target with `start=exec` exited without calling exec.
    NoExec,
    /// The counters have been stopped for a shutdown, a reboot or a kexec.
    ShutDown,
    /// KVM has been loaded since counting began, and the counters leave out its guests for no reason.
    GuestsLeftOut,
    /// The first CPU of a second kind came online while counting. Only the split by kind is wrong.
    NewKind,
    /// A new cgroup or a thread's teardown could not be recorded. Only the split by program
    /// and by cgroup is wrong.
    LabelLost,
}

impl Display for Flaw {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overwritten(cpu, register) => {
                write!(
                    f,
                    "{register} of CPU {cpu} was reset or written by someone else"
                )
            }
            Self::Jumped(cpu) => write!(
                f,
                "a counter of CPU {cpu} jumped: it was reset or written by someone else"
            ),
            Self::StoodStill(cpu) => write!(
                f,
                "a counter of CPU {cpu} stood still; a hypervisor or firmware has taken it away"
            ),
            Self::Evicted(cpu) => write!(f, "perf took a pinned counter off CPU {cpu}"),
            Self::LateCarry(cpu) => write!(
                f,
                "CPU {cpu} was held up for so long that a counter may have wrapped twice"
            ),
            Self::CannotCount(why) => write!(f, "a CPU came online and does not count: {why}"),
            Self::ThreadMissed(why) => write!(f, "a thread could not be followed: {why}"),
            Self::ShutDown => f.write_str("the counters were stopped for a shutdown"),
            Self::GuestsLeftOut => {
                f.write_str("KVM was loaded after counting began, so its guests were left out")
            }
            Self::NewKind => f.write_str(
                "a second kind of core came online, and counting had begun without a split by kind",
            ),
            Self::LabelLost => f.write_str(
                "the kernel was short of memory, so a change of program or cgroup was not recorded",
            ),
            Self::NoExec => f.write_str("the target exited before the exec that was to start it"),
        }
    }
}
