// SPDX-License-Identifier: GPL-2.0

//! Proving that a counter counts, by running a loop between two reads of it.
//!
//! A counter can hold the right selector and still stand still: a hypervisor has filtered its event
//! or has no counter to back it with, or Arm's Secure state forbids counting. The proof runs in the
//! kernel, so it may have to change the selector for a moment:
//!
//! | The event            | Is tried as                          | Which proves        |
//! |----------------------|--------------------------------------|---------------------|
//! | `instructions`       | itself                               | the event           |
//! | `instructions:u`     | `instructions`                       | the event           |
//! | `cache-misses`       | `cycles`, or else `instructions`     | the counter alone   |

use crate::{
    abi::{
        encoding::{Encoding, Named},
        flaw::Flaw,
        refusal::Refusal,
        register::RegisterName,
    },
    os::cpu::Local,
    pmu::{
        arch::Core,
        carry::{Reading, Width},
        hal::{Hal, Selectors},
        reading::counters::Counters,
    },
};

/// How much a proof has shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Proved {
    /// The counter counts its own event.
    Event,
    /// Zero could be the event's true count, so only a later count can show that it works.
    NotTheEvent,
}

/// How readily a check changes a selector, which is the only way to prove a counter that leaves out
/// the kernel. Under a hypervisor that is slow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    /// The counter is not even watched to see that it moves, since the CPU is on its way to sleep.
    None,
    /// Never, because the check can come thousands of times a second.
    Least,
    /// If the counter has not moved since the last check.
    Routine,
    /// Always, because no later check will cover what has been counted.
    Final,
}

/// Why a proof has failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Failure {
    /// The counter does not count its own event, although the loop has caused it.
    Event,
    /// This counter counts neither cycles nor instructions, which stood in for its own event.
    Counter(RegisterName),
}

impl Failure {
    /// The refusal of `event` on this CPU.
    pub(crate) fn refusal(self, local: &Local, event: Encoding) -> Refusal {
        match self {
            Self::Event => Refusal::NeverCounts(event, local.number()),
            Self::Counter(register) => Refusal::DeadCounter(register, local.number()),
        }
    }
}

/// Whether the counter that `read` reads advances during a loop.
///
/// KVM adds an instruction to a stopped counter at each `rdpmc`, so the counter must advance by more
/// than the reads could account for. The loop doubles for a clock that ticks slowly.
pub(crate) fn advances(read: impl Fn() -> Reading) -> bool {
    let first = read();
    (0..9).any(|round| {
        (0..32u32 << round).for_each(|turn| _ = core::hint::black_box(turn));
        Width::of(32).between(first, read()) > 4 * (round + 2)
    })
}

/// Proves the running `counter`, which `read` reads. What it counts meanwhile means nothing.
pub(crate) fn prove(
    core: &Core,
    local: &Local,
    counter: u32,
    read: impl Fn() -> Reading,
) -> Result<Proved, Failure> {
    if !core.has_selector(local, counter) {
        return Ok(Proved::NotTheEvent);
    }
    let own = core.read_selector(local, counter);
    // In an NMI, perf may write the counter's own selector back, so each trial is made twice.
    let counts_with = |selector| {
        let counts = (0..2).any(|_| {
            core.write_selector(local, counter, selector);
            advances(&read)
        });
        core.write_selector(local, counter, own);
        counts
    };
    if core.counts_any_loop(counter, own) {
        let counts = counts_with(core.widened_to_kernel(own).unwrap_or(own));
        return counts.then_some(Proved::Event).ok_or(Failure::Event);
    }
    let is_alive = [Named::Cycles, Named::Instructions]
        .into_iter()
        .filter_map(|event| core.switched_to(counter, own, event))
        .any(counts_with);
    let dead = Failure::Counter(core.name_of(counter));
    is_alive.then_some(Proved::NotTheEvent).ok_or(dead)
}

/// Checks that the running `counter` of `slot` still counts. `is_proved` is false if perf has moved
/// the slot's event to a counter that has not been proved yet.
pub(crate) fn check_progress(
    counters: &Counters,
    core: &Core,
    local: &Local,
    (slot, counter, is_proved): (usize, u32, bool),
    effort: Effort,
    read: impl Fn() -> Reading,
) -> Result<(), Flaw> {
    if !core.has_selector(local, counter) {
        return Ok(());
    }
    let selector = core.read_selector(local, counter);
    let is_loop_event = core.counts_any_loop(counter, selector);
    let has_moved = || {
        counters.checkpoint_now(local, slot).total != counters.last_checkpoint(local, slot).total
    };
    let is_in_doubt = || effort == Effort::Final || effort == Effort::Routine && !has_moved();
    let counts = if is_loop_event && core.widened_to_kernel(selector).is_none() {
        advances(read)
    } else if !is_proved || is_loop_event && is_in_doubt() {
        counters.leaving_out(local, slot, || prove(core, local, counter, read).is_ok())
    } else {
        true
    };
    counts.then_some(()).ok_or(Flaw::StoodStill(local.number()))
}
