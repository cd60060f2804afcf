// SPDX-License-Identifier: GPL-2.0

//! perf's software and tool events, which take no counter.

use crate::abi::encoding::Privilege;

/// Something that the kernel or the command measures without the PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Software {
    /// The nanoseconds on a CPU.
    Clock,
    /// Page faults.
    Faults,
    /// Page faults that needed no input.
    MinorFaults,
    /// Page faults that waited for input.
    MajorFaults,
    /// Context switches.
    Switches,
    /// Moves to another CPU.
    Migrations,
    /// The nanoseconds from the start to the end.
    Duration,
    /// The nanoseconds in user mode.
    UserTime,
    /// The nanoseconds in the kernel.
    SystemTime,
    /// An event that never occurs, such as a context switch in user mode.
    Nothing,
}

/// perf's names for each.
pub const SOFTWARE_NAMES: [(&[&str], Software); 10] = [
    (&["task-clock", "cpu-clock"], Software::Clock),
    (&["page-faults", "faults"], Software::Faults),
    (&["minor-faults"], Software::MinorFaults),
    (&["major-faults"], Software::MajorFaults),
    (&["context-switches", "cs"], Software::Switches),
    (&["cpu-migrations", "migrations"], Software::Migrations),
    (&["duration_time"], Software::Duration),
    (&["user_time"], Software::UserTime),
    (&["system_time"], Software::SystemTime),
    (&["dummy"], Software::Nothing),
];

/// perf's other software events. The kernel counts these only for perf.
const ONLY_FOR_PERF: [&str; 4] = [
    "alignment-faults",
    "emulation-faults",
    "cgroup-switches",
    "bpf-output",
];

impl Software {
    /// The event called `name` at the levels `privilege`, or why it can't be counted. `None` means that
    /// the name is not a software event's.
    pub(super) fn find(name: &str, privilege: Privilege) -> Option<Result<Self, &'static str>> {
        if ONLY_FOR_PERF.contains(&name) {
            return Some(Err(
                "the kernel counts it only for perf; use perf itself for it",
            ));
        }
        let &(_, event) = SOFTWARE_NAMES
            .iter()
            .find(|(names, _)| names.contains(&name))?;
        Some(match (event, privilege) {
            (Self::Switches | Self::Migrations, Privilege::User) => Ok(Self::Nothing),
            (Self::Faults | Self::MinorFaults | Self::MajorFaults, Privilege::Kernel) => {
                Err("the kernel's count of faults does not tell the privilege levels apart; leave out :k")
            }
            _ => Ok(event),
        })
    }

    /// Whether the event belongs to the whole run, and not to any thread or CPU.
    pub fn is_of_the_run(self) -> bool {
        matches!(self, Self::Duration | Self::UserTime | Self::SystemTime)
    }
}
