// SPDX-License-Identifier: GPL-2.0

//! The text formats of the files that have a key and a value on each line.

use super::{
    columns::{Columns, SlotSet, STATISTICS},
    flaw::Flaw,
    mode::Mode,
    text::{Comm, Decimal},
    usage::{USAGE_KEYS, WAIT},
};
use core::fmt::{self, Display, Formatter};

/// The state of a target or of one of its threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RunState {
    /// Added with `start=exec`, and not counted until it calls exec.
    Waiting,
    Running,
    Paused,
    #[default]
    Exited,
}

impl RunState {
    /// The state of a target or a thread that has not exited.
    pub fn of_live(has_started: bool, is_paused: bool) -> Self {
        match (has_started, is_paused) {
            (false, _) => Self::Waiting,
            (true, false) => Self::Running,
            (true, true) => Self::Paused,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Exited => "exited",
        }
    }
}

/// What the file `<pid>` says of a target, besides its counts.
#[derive(Clone, Copy)]
pub struct Summary {
    pub pid: u32,
    pub comm: Comm,
    pub state: RunState,
    pub mode: Mode,
    pub flaw: Option<Flaw>,
    pub threads: u64,
    pub children: u64,
    /// The longest period that was used in place of one that was too short, if any was.
    pub throttled: Option<u32>,
    /// The slots whose events have not been seen to count.
    pub unproven: SlotSet,
    /// How many threads have stopped being counted at an exec that gained privilege.
    pub stopped: u32,
    /// The most bytes that any of its ended processes has had resident.
    pub peak_memory: u64,
    /// Whether anyone but its owner has reset, paused or resumed the target.
    pub is_meddled: bool,
}

/// The contents of the file `<pid>`.
pub struct Totals<'a> {
    pub summary: &'a Summary,
    pub columns: &'a Columns,
    pub counts: &'a [u64],
}

impl Display for Totals<'_> {
    /// Prints one key and value on each line. `{:#}` prints them all on one line, for the kernel
    /// log.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (summary, columns, counts) = (self.summary, self.columns, self.counts);
        let separator = if f.alternate() { ", " } else { "\n" };
        let (
            Summary {
                pid, comm, mode, ..
            },
            state,
        ) = (summary, summary.state.name());
        write!(f, "pid {pid}{separator}comm {comm}{separator}")?;
        write!(f, "state {state}{separator}mode {mode}{separator}")?;
        Validity(summary.flaw).fmt(f)?;
        for ((event, suffix), &count) in columns.names().zip(counts) {
            write!(f, "{separator}{event}{suffix} {}", Decimal(count))?;
        }
        write!(f, "{separator}threads {}", Decimal(summary.threads))?;
        write!(f, "{separator}children {}", Decimal(summary.children))?;
        for ((key, _), &count) in STATISTICS.iter().zip(&counts[columns.statistics()]) {
            write!(f, "{separator}{key} {}", Decimal(count))?;
        }
        for (column, &count) in counts[columns.usage()].iter().enumerate() {
            if columns.has_details && (column != WAIT || columns.knows_wait) {
                write!(f, "{separator}{} {}", USAGE_KEYS[column], Decimal(count))?;
            }
        }
        if columns.has_details {
            write!(f, "{separator}peak-memory {}", Decimal(summary.peak_memory))?;
        }
        if let Some(period) = summary.throttled {
            write!(f, "{separator}throttled {period}")?;
        }
        if summary.stopped != 0 {
            write!(f, "{separator}stopped {}", summary.stopped)?;
        }
        if summary.is_meddled {
            write!(f, "{separator}meddled 1")?;
        }
        let mut unproven = summary.unproven;
        for (index, (_, slot)) in columns.iter().enumerate() {
            if counts[columns.whole(index)] != 0 {
                unproven.0 &= !(1 << slot);
            }
        }
        write_unproven(f, separator, columns, unproven)?;
        f.write_str(if f.alternate() { "" } else { "\n" })
    }
}

/// The contents of the file `all.validity`.
pub struct SystemWideValidity<'a> {
    pub flaw: Option<Flaw>,
    pub columns: &'a Columns,
    /// The slots whose events have not been seen to count.
    pub unproven: SlotSet,
    /// How many cgroups are past a limit of `all.cgroups`, and so have no row there.
    pub unlisted_cgroups: usize,
    pub mode: Mode,
    pub is_meddled: bool,
    /// The last serial that a cgroup has been given, and that of the last freed one to be forgotten.
    pub cgroup_serials: [u64; 2],
}

impl Display for SystemWideValidity<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Validity(self.flaw).fmt(f)?;
        write_unproven(f, "\n", self.columns, self.unproven)?;
        if self.unlisted_cgroups != 0 {
            write!(f, "\nunlisted_cgroups {}", self.unlisted_cgroups)?;
        }
        if self.is_meddled {
            f.write_str("\nmeddled 1")?;
        }
        if self.columns.has_details {
            let [last, forgotten] = self.cgroup_serials.map(Decimal);
            write!(f, "\nmode {}\ncgroup_serial {last}", self.mode)?;
            write!(f, "\nforgotten_serial {forgotten}")?;
        }
        writeln!(f)
    }
}

/// Prints `separator`, the key `unproven` and the events in `slots`, unless there are none.
fn write_unproven(
    f: &mut Formatter<'_>,
    separator: &str,
    columns: &Columns,
    slots: SlotSet,
) -> fmt::Result {
    let events = columns.iter().filter(|&(_, slot)| slots.contains(slot));
    let mut events = events.peekable();
    if events.peek().is_some() {
        write!(f, "{separator}unproven")?;
    }
    for (event, _) in events {
        write!(f, " {event}")?;
    }
    Ok(())
}

/// Prints the `valid` line, followed by a `reason` line if there is a flaw.
pub struct Validity(pub Option<Flaw>);

impl Display for Validity {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            None => f.write_str("valid yes"),
            Some(flaw) if f.alternate() => write!(f, "valid no, reason {flaw}"),
            Some(flaw) => write!(f, "valid no\nreason {flaw}"),
        }
    }
}
