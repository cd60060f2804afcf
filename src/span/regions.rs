// SPDX-License-Identifier: GPL-2.0

//! A target's regions, with the totals of all its threads.

use super::totals::{Moment, Totals};
use crate::{
    abi::{
        columns::Columns,
        flaw::Flaw,
        limits::{REGIONS, SLOTS},
        report::yes_or_no,
        text::{Decimal, Escaped},
    },
    os::{
        atomic_context::without_sleeping,
        marker::{Inaccessible, Marker},
        release::SetOnce,
    },
};
use core::{
    fmt::{self, Display, Formatter},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};
use kernel::{
    alloc::AllocError,
    new_spinlock,
    prelude::*,
    sync::{Arc, SpinLock},
};

/// A region's place in its target's table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct RegionId(usize);

/// What has happened to one region.
#[derive(Clone, Copy)]
pub(super) struct Figures {
    pub(super) totals: Totals,
    pub(super) begun: u64,
    /// The ends that had no begin.
    pub(super) unbegun: u64,
}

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
    /// The number of regions. Its lock is held while one is added.
    #[pin]
    count: SpinLock<usize>,
    /// The serial number in the target's name.
    pub(crate) serial: u32,
    no_spans: Totals,
    lost_markers: AtomicUsize,
}

impl Regions {
    /// Makes an empty table for a target with `columns`.
    #[inline(never)]
    pub(crate) fn new(columns: &Columns, serial: u32) -> Result<Arc<Self>, AllocError> {
        let mut places = KVec::with_capacity(REGIONS, GFP_KERNEL)?;
        (0..REGIONS).try_for_each(|_| places.push(SetOnce::new(), GFP_KERNEL))?;
        let regions = pin_init!(Self {
            places,
            count <- new_spinlock!(0, "pmccount regions"),
            serial,
            no_spans: Totals::new(columns, None),
            lost_markers: AtomicUsize::new(0),
        });
        Arc::pin_init(regions, GFP_KERNEL).map_err(|_| AllocError)
    }

    /// The place that has `name`, or else the free one where it belongs, and whether that has it.
    fn search(&self, name: &[u8]) -> Option<(usize, bool)> {
        let mix = |hash: usize, &byte: &u8| hash.wrapping_mul(31).wrapping_add(byte.into());
        let first = name.iter().fold(0, mix) % REGIONS;
        let mut order = (first..first + REGIONS).map(|index| index % REGIONS);
        order.find_map(|index| match self.places[index].as_ref() {
            Some(region) => (*region.name == *name).then_some((index, true)),
            None => Some((index, false)),
        })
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
        let mut count = self.count.lock();
        let (index, is_there) = self.search(name)?;
        if !is_there {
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

    /// Gives `marker` the number of the target's events, and the thread's count of each from `origin` to
    /// `now`.
    pub(super) fn write_counts(
        &self,
        marker: &Marker,
        origin: &Moment,
        now: &Moment,
    ) -> Result<(), Inaccessible> {
        let mut words = [0; 1 + SLOTS];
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
}

/// The contents of the file `<pid>.regions`.
pub(crate) struct RegionTable {
    pub(crate) regions: Arc<Regions>,
    pub(crate) columns: Arc<Columns>,
    pub(crate) flaw: Option<Flaw>,
}

impl RegionTable {
    /// Prints the cells of a row that come between its first and its last.
    fn write_cells(
        &self,
        f: &mut Formatter<'_>,
        counts: [u64; 3],
        totals: Option<&Totals>,
    ) -> fmt::Result {
        write!(f, " {:5}", yes_or_no(&self.flaw))?;
        for count in counts {
            write!(f, " {:>10}", Decimal(count))?;
        }
        for index in 0..self.columns.events.len() {
            for figure in 0..3 {
                match totals.and_then(|totals| totals.figures(index)[figure].1) {
                    Some(value) => write!(f, " {:>20}", Decimal(value))?,
                    None => write!(f, " {:>20}", "-")?,
                }
            }
        }
        Ok(())
    }
}

impl Display for RegionTable {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "region valid      calls    unended    unbegun")?;
        for event in self.columns.events.iter() {
            write!(f, " {event}.total {event}.min {event}.max")?;
        }
        writeln!(f, " name")?;
        let in_order =
            (1..).map_while(|number| self.regions.iter().find(|region| region.number == number));
        for region in in_order {
            let figures = *region.figures.lock();
            let ended = figures.totals.ended;
            write!(f, "{:6}", region.number)?;
            let counts = [ended, figures.begun.saturating_sub(ended), figures.unbegun];
            self.write_cells(f, counts, Some(&figures.totals))?;
            writeln!(f, " {}", Escaped(&region.name))?;
        }
        write!(f, "{:>6}", "lost")?;
        self.write_cells(
            f,
            [self.regions.lost_markers.load(Relaxed) as u64, 0, 0],
            None,
        )?;
        writeln!(f, " -")
    }
}
