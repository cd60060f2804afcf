// SPDX-License-Identifier: GPL-2.0

//! x86: noticing the NMIs in which perf may carry a counter that a switch is reading.

use crate::{
    abi::refusal::Refusal,
    errors::failed_to,
    os::{cpu::Local, interrupt::Handler, nmi::Nmi},
    pmu::reading::counters::Counters,
};
use kernel::sync::Arc;

impl Handler for Counters {
    fn interrupted(&self, local: &Local) -> bool {
        self.local(local).nmis.raise();
        false
    }
}

/// Raises a CPU's NMI flag at each of its NMIs, and claims none of them.
pub(super) fn flag_nmis(counters: Arc<Counters>) -> Result<Nmi<Counters>, Refusal> {
    Nmi::new(counters).map_err(failed_to("pass on NMIs"))
}
