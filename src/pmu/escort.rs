// SPDX-License-Identifier: GPL-2.0

//! What shared mode needs besides perf's counters: word of idle states and suspends that lose them,
//! and on x86 of NMIs.

use super::counters::Counters;
#[cfg(CONFIG_X86)]
use crate::os::{interrupt::Handler, nmi::Nmi};
use crate::{
    abi::refusal::Refusal,
    os::{
        cpu::Local,
        power::{self, Power},
    },
};
use kernel::sync::Arc;

/// perf carries its counters in its own handler of the same NMIs.
#[cfg(CONFIG_X86)]
impl Handler for Counters {
    fn interrupted(&self, local: &Local) -> bool {
        self.cpus.local(local).nmis.raise();
        false
    }
}

/// perf's x86 drivers leave a counter running into a suspend, and do not program it again after.
/// Arm's does both itself, and is told first since it registered first.
#[cfg(CONFIG_X86)]
fn set_running(counters: &Counters, local: &Local, running: bool) {
    let slots = counters.cpus.local(local).slots.iter();
    let events = slots.filter_map(|slot| slot.place.get(local));
    events.for_each(|event| event.set_running(running));
}

/// Between the two a register holds nothing of worth, so other modules' reads must not use it.
impl Power for Counters {
    fn sleep(&self, local: &Local) {
        self.editing(local, || {
            #[cfg(CONFIG_X86)]
            set_running(self, local, false);
            self.pause(local);
        });
    }

    fn wake(&self, local: &Local) {
        self.editing(local, || {
            #[cfg(CONFIG_X86)]
            set_running(self, local, true);
            self.resume(local);
        });
    }
}

/// It must outlast the counters that it is made for.
pub(super) struct Escort {
    #[cfg(CONFIG_X86)]
    _nmi: Nmi<Counters>,
    _power: power::Registration<Counters>,
}

impl Escort {
    pub(super) fn new(counters: Arc<Counters>) -> Result<Self, Refusal> {
        Ok(Self {
            #[cfg(CONFIG_X86)]
            _nmi: Nmi::new(counters.clone())?,
            _power: power::Registration::new(counters)?,
        })
    }
}
