// SPDX-License-Identifier: GPL-2.0

//! Taking an x86 PMU from perf, for as long as a target lives.

use super::{perfmon::Perfmon, registers, watchdog::WatchdogWarning};
use crate::{
    abi::refusal::Refusal,
    errors::failed_to,
    os::{cpu, interrupt::Handler, nmi::Nmi, perf, reservation::Reservation},
    pmu::hal::{Claim, Hal},
};
use kernel::{
    prelude::*,
    sync::Arc,
    time::{delay::fsleep, Delta},
};

/// Why `auto` should not choose raw mode although it might work.
///
/// With `rdpmc` open to all of user mode, perf zeroes each counter that it once used when the CPU
/// next changes address space. That would make a result invalid.
pub(crate) fn objection_to_raw_mode() -> Option<Refusal> {
    cpu::run_here(registers::is_open_to_user_mode).then_some(Refusal::OpenToUserMode)
}

/// The kernel's reservation of every counter, which keeps perf off them, and the NMI handler.
pub(crate) struct Claimed<H: Handler> {
    reservations: KVec<Reservation>,
    watchdog: Option<WatchdogWarning>,
    _nmi: Nmi<H>,
}

impl<H: Handler> Claim<H> for Claimed<H> {
    fn new(handler: Arc<H>) -> Result<Self, Refusal> {
        let core = cpu::run_here(Perfmon::discover)?;
        if perf::is_lent_to_guests() == Some(true) {
            return Err(Refusal::LentToGuests);
        }
        let mut reservations = KVec::new();
        for counter in 0..core.counters {
            let [selector, value] = [core.selectors, core.values].map(|row| row.of(counter));
            let reservation = Option::zip(selector.address(), value.address())
                .and_then(|(selector, value)| Reservation::new(selector, value))
                .ok_or(Refusal::HeldByPerf)?;
            reservations.push(reservation, GFP_KERNEL)?;
        }
        // From perfmon version 6 perf uses other addresses, which the reservations do not cover.
        if perf::is_able()? {
            return Err(Refusal::ReservationIneffective);
        }
        Ok(Self {
            reservations,
            watchdog: WatchdogWarning::new().map_err(failed_to("make a work item"))?,
            _nmi: Nmi::new(handler).map_err(failed_to("pass on NMIs"))?,
        })
    }
}

impl<H: Handler> Drop for Claimed<H> {
    fn drop(&mut self) {
        // The counters have stopped, so perf can have them at once. The handler stays a little
        // longer, for an NMI that is still on its way.
        self.watchdog = None;
        self.reservations.clear();
        fsleep(Delta::from_millis(2));
    }
}
