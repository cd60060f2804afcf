// SPDX-License-Identifier: GPL-2.0

//! What shared mode needs on x86 besides perf's counters: word of NMIs, and of suspends.

use crate::{
    model::refusal::Refusal,
    os::{
        cpu::Local,
        failed_to,
        interrupt::Handler,
        nmi::Nmi,
        power::{self, Power},
    },
    pmu::counters::Counters,
};
use kernel::{prelude::*, sync::Arc};

struct Listener(Arc<Counters>);

/// perf carries its counters in its own handler of the same NMIs.
impl Handler for Listener {
    fn interrupted(&self, local: &Local) -> bool {
        self.0.cpus.local(local).nmis.raise();
        false
    }
}

impl Listener {
    fn set_running(&self, local: &Local, running: bool) {
        let slots = self.0.cpus.local(local).slots.iter();
        let events = slots.filter_map(|slot| slot.place.get(local));
        events.for_each(|event| event.set_running(running));
    }
}

/// perf's drivers leave a counter running into a suspend, and do not program it again after.
impl Power for Listener {
    fn sleep(&self, local: &Local) {
        self.0.editing(local, || {
            self.set_running(local, false);
            self.0.pause(local);
        });
    }

    fn wake(&self, local: &Local) {
        self.0.editing(local, || {
            self.set_running(local, true);
            self.0.resume(local);
        });
    }
}

/// It must outlast the counters that it is made for.
pub(crate) struct Escort {
    _nmi: Nmi<Listener>,
    _power: power::Registration<Listener>,
}

impl Escort {
    pub(crate) fn new(counters: Arc<Counters>) -> Result<Self, Refusal> {
        let listener = Arc::new(Listener(counters), GFP_KERNEL)?;
        Ok(Self {
            _nmi: Nmi::new(listener.clone()).map_err(failed_to("pass on NMIs"))?,
            _power: power::Registration::new(listener).map_err(failed_to("tell of suspends"))?,
        })
    }
}
