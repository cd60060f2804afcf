// SPDX-License-Identifier: GPL-2.0

//! The thread table: a CPU's switches against removals and sweeps.

use crate::{
    in_every_order,
    os::cpu::Local,
    stand_ins::kernel::{sync::rcu, task::Task},
    task_table::TaskTable,
};
use loom::thread;
use std::sync::{
    atomic::{AtomicUsize, Ordering::Relaxed},
    Arc,
};

/// Their addresses differ only in bits that the hash leaves out, so they share a bucket.
const TASKS: [Task; 3] = [Task(1 << 32), Task(2 << 32), Task(3 << 32)];

/// A value that knows whether it has been freed.
struct Value {
    task: usize,
    freed: Arc<[AtomicUsize; 3]>,
}

impl Value {
    fn check(&self) -> usize {
        crate::stand_ins::step();
        assert_eq!(
            self.freed[self.task].load(Relaxed),
            0,
            "used after it was freed"
        );
        self.task
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        self.freed[self.task].fetch_add(1, Relaxed);
    }
}

type Map = TaskTable<Value, ()>;

/// Switches to task `next`, and tells which entry left and which came.
fn switch(map: &Map, next: usize) -> (Option<usize>, Option<usize>) {
    let _interrupts_off = rcu::read_lock();
    let cursor = map.cursor(&Local);
    let (leaving, coming) = (cursor.get(), cursor.find(&TASKS[next]));
    let seen = (leaving.map(Value::check), coming.get().map(Value::check));
    coming.make_current();
    seen
}

/// Runs `cpu` and `others` at once on a table of all the tasks, and checks that each is freed once.
fn race(cpu: fn(&Map), others: fn(&Map)) {
    in_every_order(move || {
        let (map, freed) = (
            Arc::new(Map::new(1, |_| ()).unwrap()),
            Arc::<[AtomicUsize; 3]>::default(),
        );
        for (task, key) in TASKS.iter().enumerate() {
            map.insert(
                key,
                Value {
                    task,
                    freed: freed.clone(),
                },
            )
            .unwrap();
        }
        let theirs = map.clone();
        let thread = thread::spawn(move || others(&theirs));
        cpu(&map);
        thread.join().unwrap();
        drop(map);
        assert!(freed.iter().all(|times| times.load(Relaxed) == 1));
    });
}

fn remove_the_middle_one(map: &Map) {
    map.remove(&TASKS[1]);
    map.sweep();
}

#[test]
fn a_search_gets_past_an_entry_that_is_being_removed() {
    race(
        |map| assert_eq!(switch(map, 0), (None, Some(0))),
        remove_the_middle_one,
    );
}

#[test]
fn a_cursor_never_leads_to_an_entry_that_has_been_freed() {
    let cpu = |map: &Map| {
        switch(map, 1);
        assert_eq!(switch(map, 2).1, Some(2));
    };
    race(cpu, remove_the_middle_one);
}

#[test]
fn a_task_that_exits_during_anothers_sweep_can_still_charge_its_last_slice() {
    let cpu = |map: &Map| {
        switch(map, 2);
        // The exit hook holds a spinlock, and so is one RCU section.
        let _locked = rcu::read_lock();
        map.remove(&TASKS[2]);
        assert_eq!(map.current(&Local).map(Value::check), Some(2));
    };
    race(cpu, remove_the_middle_one);
}
