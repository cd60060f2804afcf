// SPDX-License-Identifier: GPL-2.0

//! The API for other modules, which `include/pmccount.h` describes.

use crate::{
    model::event::EventList,
    os::{
        cpu::Local,
        exports::{export, Set},
        log,
    },
    pmu,
    track::{Client, Tracker},
};
use core::mem::MaybeUninit;
use kernel::{prelude::*, sync::Arc};

/// `PMCCOUNT_TASKS`.
const TASKS: u32 = 1;

impl Set for Client {
    type Source = Tracker;

    fn open(tracker: &Arc<Tracker>, events: &[u8], flags: u32) -> Result<Self> {
        if flags & !TASKS != 0 {
            return Err(EINVAL);
        }
        let opened = EventList::parse(events, pmu::TERMS)
            .and_then(|events| Client::new(tracker.clone(), events, flags & TASKS != 0));
        Ok(opened.inspect_err(log::refusal)?)
    }

    #[inline(always)]
    fn size(&self) -> usize {
        Client::size(self)
    }

    #[inline(always)]
    fn read_cpu_quickly(&self, local: &Local) -> Option<u64> {
        Client::read_cpu_quickly(self, local)
    }

    #[inline(always)]
    fn read_cpu(&self, local: &Local, in_nmi: bool, counts: &mut [MaybeUninit<u64>]) -> Result {
        Client::read_cpu(self, local, in_nmi, counts)
    }

    #[inline(always)]
    fn read_task(&self, local: &Local, in_nmi: bool, counts: &mut [MaybeUninit<u64>]) -> Result {
        Client::read_task(self, local, in_nmi, counts)
    }
}

export!(Client);
