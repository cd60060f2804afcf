// SPDX-License-Identifier: GPL-2.0

//! Choosing the counter for an event.

use crate::{
    abi::{encoding::Encoding, refusal::Refusal},
    os::cpu::Local,
    pmu::{
        arch::Core,
        driver::Order,
        hal::{CounterSet, Hal, Selectors, DEDICATED},
        integrity::proof::{self, Failure, Proved},
    },
};

/// The `free` counters that suit `order`, best first.
///
/// A dedicated counter comes first, which leaves the general ones for other events. The exception is
/// `cycles` on its own, which is programmed as in the classic example of Intel's manual.
fn candidates(order: Order, free: CounterSet) -> impl Iterator<Item = u32> {
    let free = free & Core::counter_of(order.slot).map_or(u64::MAX, |counter| 1 << counter);
    let preferred = match order.is_alone && order.event.kind == Encoding::CYCLES.kind {
        true => !DEDICATED,
        false => DEDICATED,
    };
    [free & preferred, free & !preferred]
        .into_iter()
        .flat_map(|set| (0..u64::BITS).filter(move |counter| set >> counter & 1 != 0))
}

/// Runs the proof on `counter`, which is stopped, and leaves its registers as they were.
fn try_out(core: &Core, local: &Local, counter: u32, selector: u64) -> Result<Proved, Failure> {
    let found = (
        core.read_selector(local, counter),
        core.read(local, counter),
    );
    core.load(
        local,
        counter,
        selector,
        core.width(counter).preload(core.longest_period(counter)),
    );
    core.enable(local, counter, false);
    let proof = proof::prove(core, local, counter, || core.read(local, counter));
    core.freeze(local, 1 << counter);
    core.load(local, counter, found.0, found.1);
    proof
}

/// The best of the `free` counters that is proved to count with `selector`.
pub(super) fn find_counter(
    core: &Core,
    local: &Local,
    order: Order,
    selector: u64,
    free: CounterSet,
) -> Result<(u32, Proved), Refusal> {
    let mut refusal = Refusal::CountersTaken(order.event, local.number());
    for counter in candidates(order, free) {
        match try_out(core, local, counter, selector) {
            Ok(proved) => return Ok((counter, proved)),
            Err(failure) => refusal = failure.refusal(local, order.event),
        }
    }
    Err(refusal)
}
