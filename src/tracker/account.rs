// SPDX-License-Identifier: GPL-2.0

//! An unprivileged user's share of the task table.

use crate::abi::refusal::Refusal;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::sync::Arc;

/// What all of one unprivileged user's targets share.
pub(crate) struct Account {
    /// The number of [`Seat`]s.
    threads: AtomicU32,
    max_threads: u32,
}

/// The place of one thread in one of the user's targets. Dropping it gives the place back.
pub(super) struct Seat(Arc<Account>);

impl Account {
    pub(crate) fn new(max_threads: u32) -> Self {
        let threads = AtomicU32::new(0);
        Self {
            threads,
            max_threads,
        }
    }
}

impl Seat {
    pub(super) fn take(account: &Arc<Account>) -> Result<Self, Refusal> {
        let add = |threads| (threads < account.max_threads).then(|| threads + 1);
        match account.threads.fetch_update(Relaxed, Relaxed, add) {
            Ok(_) => Ok(Self(account.clone())),
            Err(_) => Err(Refusal::UserLimit("threads", account.max_threads)),
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.threads.fetch_sub(1, Relaxed);
    }
}
