// SPDX-License-Identifier: GPL-2.0

//! The task table: one CPU's context switches against another CPU's insertions, removals and reads.

use crate::{
    live_tally::LiveTally,
    os::cpu::Local,
    race,
    stand_ins::{checked_word::Wide, kernel::task::Task, rcu},
    table_entry::NewEntry,
    task_table::TaskTable,
};
use std::sync::{
    atomic::{AtomicIsize, Ordering::Relaxed},
    Arc,
};

const TASKS: [Task; 3] = [Task(8), Task(16), Task(24)];
const FREED: u64 = u64::MAX;

/// An entry's value. Loom fails a use of it that races with its initialisation or with its freeing.
struct Thread {
    number: Wide,
    tally: LiveTally,
    /// Set after the tally's own release fence, which would otherwise hide a missing barrier in the
    /// table.
    is_charged: Wide,
    live_threads: Arc<AtomicIsize>,
}

impl Thread {
    fn number(&self) -> u64 {
        let number = self.number.get();
        assert_ne!(number, FREED, "a value was used after it was freed");
        number
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.number.set(FREED);
            self.live_threads.fetch_sub(1, Relaxed);
        }
    }
}

struct Fixture {
    table: TaskTable<Thread, ()>,
    /// This is not one of loom's atomics, so it orders nothing.
    live_threads: Arc<AtomicIsize>,
}

impl Fixture {
    /// A table of the first `count` tasks. They share one bucket, with the last at its head.
    fn with_tasks(count: usize) -> Self {
        let fixture = Self {
            table: TaskTable::new(1, |_| ()).unwrap(),
            live_threads: Arc::default(),
        };
        (0..count).for_each(|task| fixture.insert(task));
        fixture
    }

    fn insert(&self, task: usize) {
        self.live_threads.fetch_add(1, Relaxed);
        let thread = Thread {
            number: Wide::new(task as u64),
            tally: LiveTally::default(),
            is_charged: Wide::new(0),
            live_threads: self.live_threads.clone(),
        };
        self.table.insert(&TASKS[task], NewEntry::new(thread));
    }

    /// Switches to task `next`, and returns the number in its entry.
    fn switch_to(&self, next: usize) -> Option<u64> {
        let _interrupts_off = rcu::read_lock();
        let cursor = self.table.cursor(&Local);
        let incoming = cursor.find(&TASKS[next]);
        // As in the module's hook, the cursor moves while the charge is still open.
        let charge = cursor.get().map(|outgoing| {
            outgoing.number();
            let charge = outgoing.tally.charge();
            outgoing.is_charged.set(1);
            charge
        });
        charge.iter().for_each(|charge| charge.add(0, 1));
        incoming.make_current();
        drop(charge);
        incoming.get().map(Thread::number)
    }

    /// The number in the entry that the CPU is running, as another CPU sees it.
    fn running(&self) -> Option<u64> {
        self.table.current_on(()).map(|entry| entry.value.number())
    }

    fn remove_and_sweep_task_1(&self) {
        self.table.remove(&TASKS[1]);
        self.table.sweep();
    }

    fn check_that_all_is_freed(self, (): ()) {
        drop(self.table);
        assert_eq!(self.live_threads.load(Relaxed), 0);
    }
}

#[test]
fn a_search_gets_past_an_entry_that_is_being_removed() {
    race(
        || Fixture::with_tasks(3),
        |fixture| assert_eq!(fixture.switch_to(0), Some(0)),
        Fixture::remove_and_sweep_task_1,
        Fixture::check_that_all_is_freed,
    );
}

#[test]
fn a_cursor_never_leads_to_an_entry_that_has_been_freed() {
    race(
        || Fixture::with_tasks(3),
        |fixture| {
            fixture.switch_to(1);
            assert_eq!(fixture.switch_to(2), Some(2));
        },
        Fixture::remove_and_sweep_task_1,
        Fixture::check_that_all_is_freed,
    );
}

#[test]
fn a_task_that_exits_during_anothers_sweep_can_still_charge_its_last_slice() {
    race(
        || Fixture::with_tasks(3),
        |fixture| {
            fixture.switch_to(2);
            // The exit hook holds a spinlock, which makes it one RCU read-side section.
            let _locked = rcu::read_lock();
            fixture.table.remove(&TASKS[2]);
            assert_eq!(fixture.table.current(&Local).map(Thread::number), Some(2));
        },
        Fixture::remove_and_sweep_task_1,
        Fixture::check_that_all_is_freed,
    );
}

#[test]
fn a_search_sees_a_new_entry_initialised_whichever_link_leads_to_it() {
    race(
        || Fixture::with_tasks(0),
        |fixture| assert!(matches!(fixture.switch_to(0), None | Some(0))),
        |fixture| {
            fixture.insert(0);
            fixture.insert(1);
            // The removal stores a second link to task 0's entry.
            fixture.table.remove(&TASKS[1]);
        },
        Fixture::check_that_all_is_freed,
    );
}

#[test]
fn another_cpu_sees_a_new_entry_initialised_through_the_cursor() {
    race(
        || Fixture::with_tasks(1),
        |fixture| {
            fixture.insert(2);
            fixture.switch_to(2);
        },
        |fixture| assert!(matches!(fixture.running(), None | Some(2))),
        Fixture::check_that_all_is_freed,
    );
}

#[test]
fn a_sweep_sees_a_new_entry_initialised_through_the_cursor() {
    race(
        || Fixture::with_tasks(2),
        |fixture| {
            fixture.insert(2);
            // `switch_to` would load the cursor first. Loom remembers only the latest access to an
            // atomic, so it would then never try the sweep's load after this store.
            let _interrupts_off = rcu::read_lock();
            fixture.table.cursor(&Local).find(&TASKS[2]).make_current();
        },
        Fixture::remove_and_sweep_task_1,
        Fixture::check_that_all_is_freed,
    );
}

/// Races `leave`, which charges task 0 and moves the cursor off it, against a read of its tally.
fn check_that_leaving_publishes_the_charge(leave: fn(&Fixture)) {
    let make = || {
        let fixture = Fixture::with_tasks(2);
        fixture.switch_to(0);
        fixture
    };
    let read = |fixture: &Fixture| {
        if fixture.running() != Some(0) {
            let entry = fixture.table.get(&TASKS[0]).unwrap();
            assert_eq!(entry.value.is_charged.get(), 1);
            assert_eq!(entry.value.tally.read(None).0[0], 1);
        }
    };
    race(make, leave, read, Fixture::check_that_all_is_freed);
}

#[test]
fn whoever_sees_the_cursor_move_sees_the_charge_before_it() {
    check_that_leaving_publishes_the_charge(|fixture| assert_eq!(fixture.switch_to(1), Some(1)));
    check_that_leaving_publishes_the_charge(|fixture| assert_eq!(fixture.switch_to(2), None));
}

#[test]
fn whoever_sees_the_cursor_cleared_sees_the_charge_before_it() {
    check_that_leaving_publishes_the_charge(|fixture| {
        let entry = fixture.table.get(&TASKS[0]).unwrap();
        entry.value.tally.charge().add(0, 1);
        entry.value.is_charged.set(1);
        fixture.table.clear_current(());
    });
}
