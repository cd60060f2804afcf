// SPDX-License-Identifier: GPL-2.0

//! The ledger itself, and the one way to read it, reset it, pause it or resume it.
//!
//! A reader posts every thread, and so *freezes* the rows. It then copies or changes them, and thaws
//! them again. It does all of that in short batches, between which it can be preempted and the hooks
//! go on. Whatever they post meanwhile is set aside in each row, and shown from the thaw on.

use super::{
    books::{Books, Census, Stage},
    counts::Counts,
    groupings::{CpuKey, Groupings, ProcessKey, Scope, ThreadId},
    groups::{visit_batch, Groups, Pass, Row},
    rows::Rows,
};
use crate::{
    abi::tally::Tally,
    os::{irq_lock::IrqLock, quota::Shortage},
    switch::{Accounting, Cut},
};
use kernel::{
    alloc::AllocError,
    new_mutex,
    prelude::*,
    sync::{lock::mutex::MutexGuard, Arc, Mutex},
};

/// What a ledger's readers remember from one read to the next.
#[derive(Default)]
struct Reader {
    /// How many threads have turned out to run during one cut.
    cut_capacity: usize,
    /// [`Cut::deaths`] at the last read, and at the last reset.
    deaths: u32,
    deaths_at_reset: u32,
}

/// The counts of one target. `X` is what the layer above keeps for each thread.
#[pin_data]
pub(crate) struct Ledger<X> {
    #[pin]
    books: IrqLock<KBox<Books<X>>>,
    /// Only the readers of this one ledger take it, so a slow reader holds up nobody else.
    #[pin]
    reader: Mutex<Reader>,
}

impl<X: Send + Sync> Ledger<X> {
    pub(crate) fn new(books: KBox<Books<X>>) -> impl PinInit<Self> {
        pin_init!(Self {
            books <- IrqLock::new(books),
            reader <- new_mutex!(Reader::default(), "pmccount ledger"),
        })
    }

    /// Runs `action` under the ledger's spinlock.
    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut Books<X>) -> R) -> R {
        self.books.with(|books| action(books))
    }

    /// What is known of the threads now.
    pub(crate) fn census(&self) -> Census {
        self.with(|books| books.census)
    }

    /// The last serial that a cgroup's row has been given, and that of the last tombstone to be dropped.
    pub(crate) fn cgroup_serials(&self) -> [u64; 2] {
        self.with(|books| {
            let cgroups = &books.sums.groupings.cgroups;
            [cgroups.made, cgroups.dropped]
        })
    }

    /// Runs `batch` under the lock with the least key, and then with each key that it returns. This can
    /// sleep.
    fn in_batches<K: Default>(&self, mut batch: impl FnMut(&mut Books<X>, K) -> Option<K>) {
        let mut next = Some(K::default());
        while let Some(from) = next {
            next = self.with(|books| batch(books, from));
            kernel::task::might_sleep();
        }
    }

    /// Passes `visit` each row of the grouping that `pick` chooses, under the lock.
    pub(crate) fn for_each_row<K: Ord + Copy + Default, L>(
        &self,
        pick: fn(&mut Groupings) -> &mut Groups<K, L>,
        mut visit: impl FnMut(&K, &mut Row<K, L>),
    ) {
        self.in_batches(|books, from| {
            let rows = &mut pick(&mut books.sums.groupings).rows;
            visit_batch(rows, from, |key, row| {
                visit(key, row);
                5
            })
        });
    }

    /// Posts every thread, and freezes the rows.
    #[inline(never)]
    fn post_all(&self) {
        let mut counts = Counts::default();
        self.in_batches(|books, from: ThreadId| books.post_batch(from, &mut counts));
        self.with(|books| books.sums.set_stage(Stage::Frozen));
    }

    fn pass(&self, pass: Pass) {
        for index in 0..self.with(|books| books.sums.groupings.all().len()) {
            self.in_batches(|books, ()| {
                let groupings = &mut books.sums.groupings;
                let state = groupings.state;
                groupings.all()[index].step(pass, state).then_some(())
            });
        }
    }

    fn thaw(&self) {
        let is_untidy = self.with(|books| {
            books.sums.set_stage(Stage::Open);
            let groupings = books.sums.groupings.all();
            groupings.iter().any(|grouping| grouping.is_untidy())
        });
        if is_untidy {
            self.pass(Pass::Tidy);
        }
    }

    /// Freezes the rows of a process target, with all that its threads have been charged so far.
    pub(crate) fn freeze(&self) -> Frozen<'_, X> {
        let reader = self.reader.lock();
        self.post_all();
        Frozen {
            ledger: self,
            reader,
        }
    }

    /// Freezes the rows of a system-wide target at one cut, so that they add up to what the CPUs had
    /// counted. This interrupts every CPU.
    pub(crate) fn freeze_at_cut(
        &self,
        accounting: &Accounting<X>,
    ) -> Result<Frozen<'_, X>, AllocError> {
        let mut reader = self.reader.lock();
        loop {
            // Each CPU can run a few threads while the reader goes through them all.
            let present = self.census().present;
            let usual = present / 32 + 64 + present.min(8 * kernel::cpu::nr_cpu_ids() as usize);
            let capacity = reader.cut_capacity.max(usual);
            let cut = accounting.new_cut(capacity)?;
            // The hooks must know of the cut by the time that any CPU does.
            self.with(|books| books.sums.set_stage(Stage::Cut(cut.clone())));
            let mut is_complete = false;
            accounting.with_cut(&cut, || {
                self.post_all();
                is_complete = cut.is_complete();
            });
            if is_complete {
                self.post_cpus(&cut);
                reader.deaths = cut.deaths;
                return Ok(Frozen {
                    ledger: self,
                    reader,
                });
            }
            // More threads have run than the cut had room for. No count is lost by trying again.
            self.thaw();
            reader.cut_capacity = 2 * capacity;
        }
    }

    #[inline(never)]
    fn post_cpus(&self, cut: &Arc<Cut>) {
        let mut counts = Counts::default();
        for key in [CpuKey::Idle, CpuKey::Unfollowed] {
            counts.tally = Tally::default();
            for (_, saved) in cut.cpus.iter() {
                let tally = if key == CpuKey::Idle {
                    &saved.idle
                } else {
                    &saved.teardown
                };
                for (column, sum) in counts.tally.0.iter_mut().enumerate() {
                    *sum = sum.wrapping_add(tally.column(column));
                }
            }
            self.with(|books| books.sums.post_cpu(key, &counts));
        }
        for (cpu, saved) in cut.cpus.iter() {
            saved.counted.read_into(None, &mut counts.tally);
            counts.usage = saved.usage;
            self.with(|books| books.sums.post_cpu(CpuKey::Cpu(cpu.as_u32()), &counts));
        }
    }
}

/// A ledger whose rows stand still. Dropping this thaws them.
pub(crate) struct Frozen<'a, X: Send + Sync> {
    ledger: &'a Ledger<X>,
    reader: MutexGuard<'a, Reader>,
}

impl<X: Send + Sync> Frozen<'_, X> {
    /// Copies those rows of the grouping that `pick` chooses to which `label` gives a label.
    pub(crate) fn copy<K: Ord + Copy + Default, L, R>(
        &self,
        pick: fn(&mut Groupings) -> &mut Groups<K, L>,
        mut label: impl FnMut(&K, &mut Row<K, L>) -> Option<R>,
    ) -> Result<Rows<R>, Shortage> {
        let (len, made, width, quota) = self.ledger.with(|books| {
            let quota = books.sums.groupings.quota.clone();
            let groups = pick(&mut books.sums.groupings);
            (groups.len, groups.made, groups.width, quota)
        });
        let mut rows = Rows::with_capacity(len, width, &quota)?;
        self.ledger.for_each_row(pick, |key, row| {
            // A row that has been made since then has no room here, and nothing to show yet.
            if row.serial <= made {
                if let Some(label) = label(key, row) {
                    rows.push(label, row.shown());
                }
            }
        });
        Ok(rows)
    }

    /// Whether no CPU has gone offline since the last reset.
    pub(crate) fn has_all_cpus(&self) -> bool {
        self.reader.deaths == self.reader.deaths_at_reset
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.ledger
            .with(|books| books.sums.groupings.state.is_paused)
    }

    /// Stops or starts counting, from the moment of the freeze.
    pub(crate) fn set_paused(&self, is_paused: bool) {
        self.ledger
            .with(|books| books.sums.groupings.state.is_paused = is_paused);
    }

    /// Forgets all that had been counted at the freeze, and the threads that had ended.
    pub(crate) fn reset(&mut self) {
        self.reader.deaths_at_reset = self.reader.deaths;
        let (first_new, scope) = self.ledger.with(|books| {
            (books.census.threads, books.census.children) = (0, 0);
            books.census.peak_memory = 0;
            let groupings = &mut books.sums.groupings;
            (groupings.ended_rows, groupings.sum_rows) = (0, 0);
            (groupings.threads.made + 1, groupings.scope)
        });
        if let Scope::Process(_) = scope {
            let mut previous = ProcessKey::default();
            self.ledger
                .in_batches(|books, from| books.recount_batch(from, first_new, &mut previous));
        }
        self.ledger.pass(Pass::Reset);
    }
}

impl<X: Send + Sync> Drop for Frozen<'_, X> {
    fn drop(&mut self) {
        self.ledger.thaw();
    }
}
