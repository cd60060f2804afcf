// SPDX-License-Identifier: GPL-2.0

//! The API for other modules, which `include/pmccount.h` describes.

use crate::{
    abi::event::EventList,
    os::{
        cpu::Local,
        exports::{export, Event, Set},
        log,
    },
    pmu::event_reader::EventReader,
    track::{Client, Tracker},
};
use core::mem::MaybeUninit;
use kernel::{prelude::*, sync::Arc};

/// `PMCCOUNT_TASKS`.
const TASKS: u32 = 1;

impl Set for Client {
    type Source = Tracker;
    type Event = EventReader;

    fn open(tracker: &Arc<Tracker>, events: &[u8], flags: u32) -> Result<Self> {
        if flags & !TASKS != 0 {
            return Err(EINVAL);
        }
        let opened = EventList::parse(events, crate::abi::terms::TERMS)
            .and_then(|events| Client::new(tracker.clone(), events, flags & TASKS != 0));
        Ok(opened.inspect_err(log::refusal)?)
    }

    #[inline(always)]
    fn events(&self) -> &[EventReader] {
        &self.gauges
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

impl Event for EventReader {
    #[inline(always)]
    fn read_quickly(&self, local: &Local) -> Option<u64> {
        EventReader::read_quickly(self, local)
    }

    fn read(&self, local: &Local) -> Result<u64> {
        EventReader::read(self, local).ok_or(EIO)
    }
}

export!(Client);
