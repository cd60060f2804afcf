// SPDX-License-Identifier: GPL-2.0

//! A model of RCU for two threads, whose read-side sections do not nest.
//!
//! Each thread has a mutex, which it holds while it is a reader, and a grace period takes each
//! mutex in turn. One reader-writer lock would also order the readers against each other, which RCU
//! does not, and that would hide a missing barrier.

use loom::{
    sync::Mutex,
    thread::{self, ThreadId},
};

loom::lazy_static! {
    static ref FIRST_THREAD: ThreadId = thread::current().id();
    static ref READERS: [Mutex<()>; 2] = [Mutex::new(()), Mutex::new(())];
}

/// Must be called before the second thread starts, because loom treats the initialisation of a
/// static as a barrier.
pub(crate) fn init() {
    let _ = (&*FIRST_THREAD, &*READERS);
}

pub(crate) fn read_lock() -> impl Sized {
    let is_second = thread::current().id() != *FIRST_THREAD;
    READERS[usize::from(is_second)].lock().unwrap()
}

pub(crate) fn synchronize_rcu() {
    for reader in READERS.iter() {
        drop(reader.lock().unwrap());
    }
}
