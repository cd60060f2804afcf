// SPDX-License-Identifier: GPL-2.0

//! A target's regions, with the totals of all its threads.

use super::totals::{Figures, Moment, Totals};
use crate::{
    abi::{
        columns::Columns,
        limits::{Resource, REGIONS, SLOTS},
    },
    os::{
        atomic_context::without_sleeping,
        marker::{Inaccessible, Marker, WORDS},
        quota::{allocated, Quota, Reserved},
        release::SetOnce,
        task,
    },
};
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use kernel::{
    alloc::AllocError,
    new_spinlock,
    prelude::*,
    sync::{Arc, SpinLock},
};

/// A region's place in its target's table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct RegionId(usize);

#[pin_data]
struct Region {
    name: KVec<u8>,
    /// Counts the regions from 1, in the order in which their names were first seen.
    number: usize,
    #[pin]
    figures: SpinLock<Figures>,
}

/// A hash table by name. Nothing is ever removed, so a search takes no lock.
#[pin_data]
pub(crate) struct Regions {
    places: KVec<SetOnce<Pin<KBox<Region>>>>,
    /// The number of regions, and their memory. Its lock is held while one is added.
    #[pin]
    count: SpinLock<(usize, Reserved)>,
    /// The serial number in the target's name.
    pub(crate) serial: u32,
    no_spans: Totals,
    lost_markers: AtomicUsize,
    /// The last process in which a thread has had its first marker, and how many seccomp filters let that through.
    last_marked: [AtomicU32; 2],
}

impl Regions {
    /// Makes an empty table for a target with `columns`.
    #[inline(never)]
    pub(crate) fn new(
        columns: &Columns,
        serial: u32,
        quota: &Quota,
    ) -> Result<Arc<Self>, AllocError> {
        let mut places = KVec::with_capacity(REGIONS, GFP_KERNEL)?;
        for _ in 0..REGIONS {
            places.push(SetOnce::new(), GFP_KERNEL)?;
        }
        let regions = pin_init!(Self {
            places,
            count <- new_spinlock!((0, quota.reserve_none(Resource::Regions)), "pmccount regions"),
            serial,
            no_spans: Totals::new(columns, None),
            lost_markers: AtomicUsize::new(0),
            last_marked: Default::default(),
        });
        Arc::pin_init(regions, GFP_KERNEL).map_err(|_| AllocError)
    }

    /// The place that has `name`, or else the free one where it belongs, and whether that has it.
    fn search(&self, name: &[u8]) -> Option<(usize, bool)> {
        let mix = |hash: usize, &byte: &u8| hash.wrapping_mul(31).wrapping_add(byte.into());
        let first = name.iter().fold(0, mix) % REGIONS;
        for index in (first..first + REGIONS).map(|index| index % REGIONS) {
            match self.places[index].as_ref() {
                Some(region) if *region.name == *name => return Some((index, true)),
                Some(_) => {}
                None => return Some((index, false)),
            }
        }
        None
    }

    /// The region with this `name`, unless it is new and there is no room or no memory for it.
    pub(super) fn find_or_add(&self, name: &[u8]) -> Option<RegionId> {
        match self.search(name)? {
            (index, true) => Some(RegionId(index)),
            (_, false) => self.add(name),
        }
    }

    #[inline(never)]
    fn add(&self, name: &[u8]) -> Option<RegionId> {
        let (count, memory) = &mut *self.count.lock();
        let (index, is_there) = self.search(name)?;
        if !is_there {
            memory
                .grow(allocated(size_of::<Region>()) + allocated(name.len()))
                .ok()?;
            let mut copy = KVec::new();
            copy.extend_from_slice(name, without_sleeping()).ok()?;
            let figures = Figures {
                totals: self.no_spans,
                begun: 0,
                unbegun: 0,
            };
            let number = *count + 1;
            let region = pin_init!(Region {
                name: copy,
                number,
                figures <- new_spinlock!(figures, "pmccount region"),
            });
            self.places[index].populate(KBox::pin_init(region, without_sleeping()).ok()?);
            *count = number;
        }
        Some(RegionId(index))
    }

    pub(super) fn update(&self, id: RegionId, change: impl FnOnce(&mut Figures)) {
        if let Some(region) = self.places[id.0].as_ref() {
            change(&mut region.figures.lock());
        }
    }

    /// Notes a marker that could not be carried out.
    pub(crate) fn note_lost_marker(&self) {
        self.lost_markers.fetch_add(1, Relaxed);
    }

    /// Notes that a marker of the current task has passed so many seccomp `filters`.
    pub(super) fn note_filters(&self, filters: u32) {
        self.last_marked[0].store(task::pid(current!()), Relaxed);
        self.last_marked[1].store(filters, Relaxed);
    }

    /// Notes the exit of the current task, which is of process `pid`, and whose last marker passed so many
    /// `filters` if it had one. The module can't see a marker that a filter refuses, so a newer filter counts as a loss.
    pub(crate) fn note_exit(&self, pid: u32, filters: Option<u32>) {
        let [last_pid, of_process] = self.last_marked.each_ref().map(|word| word.load(Relaxed));
        let passed = if last_pid == pid {
            filters.or(Some(of_process))
        } else {
            filters
        };
        if passed.is_some_and(|passed| task::seccomp_filters() > passed) {
            self.note_lost_marker();
        }
    }

    /// Gives `marker` the number of the target's events, and the thread's count of each from `origin` to
    /// `now`.
    pub(super) fn write_counts(
        &self,
        marker: &Marker,
        origin: &Moment,
        now: &Moment,
    ) -> Result<(), Inaccessible> {
        const { assert!(SLOTS < WORDS) };
        let mut words = [0; WORDS];
        let ends = self
            .no_spans
            .counts_at(origin)
            .zip(self.no_spans.counts_at(now));
        for (index, (first, last)) in ends.enumerate() {
            (words[0], words[1 + index]) = (1 + index as u64, last.wrapping_sub(first));
        }
        marker.write(&words)
    }

    fn iter(&self) -> impl Iterator<Item = &Region> {
        self.places
            .iter()
            .filter_map(|place| Some(&**place.as_ref()?))
    }

    /// Forgets what has happened so far, and keeps the names.
    pub(crate) fn reset(&self) {
        self.lost_markers.store(0, Relaxed);
        for region in self.iter() {
            let figures = &mut *region.figures.lock();
            figures.totals.reset();
            (figures.begun, figures.unbegun) = (0, 0);
        }
    }

    /// The name of each region and what has happened to it, in the order in which they were first seen.
    pub(crate) fn figures(&self) -> impl Iterator<Item = (&[u8], Figures)> {
        let in_order = (1..).map_while(|number| self.iter().find(|region| region.number == number));
        in_order.map(|region| (&region.name[..], *region.figures.lock()))
    }

    /// How many markers could not be carried out.
    pub(crate) fn lost_markers(&self) -> u64 {
        self.lost_markers.load(Relaxed) as u64
    }
}
