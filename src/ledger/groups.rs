// SPDX-License-Identifier: GPL-2.0

//! One way of adding up a target's counts: a row for each key, such as a program's name.

use super::rows::add_counts;
use crate::{
    abi::limits::Resource,
    os::{
        atomic_context::without_sleeping,
        quota::{allocated, Quota, Reserved, Shortage},
        release::visit_from,
    },
};
use core::mem;
use kernel::{alloc::AllocError, prelude::*, rbtree::RBTree};

/// The work that a walk does before it lets go of the ledger's lock. Passing over an entry is one unit,
/// which is about 40 instructions.
pub(super) const BATCH: usize = 96;

/// Passes `visit` a batch of the entries of `tree`, from the key `from` on. It returns how much work
/// each has been. The result is the key at which the next batch starts, if there is one.
#[inline(always)]
pub(super) fn visit_batch<K: Ord + Copy, V>(
    tree: &mut RBTree<K, V>,
    from: K,
    mut visit: impl FnMut(&K, &mut V) -> usize,
) -> Option<K> {
    let mut work = 0;
    visit_from(tree, from, |key, value| {
        work += visit(key, value);
        work < BATCH
    })
}

/// Which half of a row some counts go to. During a read, those from after the moment that it is about
/// are set aside, so that the reader can copy all the rows as they were then.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Half {
    Shown,
    SetAside,
}

/// What a grouping needs to know about its ledger.
#[derive(Clone, Copy, Default)]
pub(super) struct State {
    /// While a read is in progress, no row is removed.
    pub(super) is_being_read: bool,
    pub(super) is_paused: bool,
}

/// The counts of one group. `L` is whatever else is known of the group, such as its name.
pub(crate) struct Row<K, L> {
    pub(crate) label: L,
    /// The group's live threads, and those that have exited in it.
    pub(crate) threads: u32,
    pub(crate) exits: u64,
    /// Numbers the grouping's rows from 1, in the order in which they were made. A row gets a new
    /// number when it becomes a tombstone, so that a reader can leave out those that it has seen.
    pub(crate) serial: u64,
    /// Whether the row only shows the final counts of a group, which its heir has taken over.
    pub(crate) is_tombstone: bool,
    /// How many things need the row to stay: its threads, and the rows whose heir it is.
    holds: u32,
    /// The row that takes over the counts once nothing holds this one. With none, the row stays for
    /// as long as it has something to show.
    pub(super) heir: Option<K>,
    /// Both [`Half`]s, one after the other.
    counts: KVec<u64>,
    pub(super) memory: Option<Reserved>,
}

impl<K, L> Row<K, L> {
    /// The counts, less any that have been set aside.
    pub(crate) fn shown(&self) -> &[u64] {
        &self.counts[..self.counts.len() / 2]
    }

    /// Whether some counts have been set aside, so that those shown are not the latest.
    pub(crate) fn is_behind(&self) -> bool {
        let set_aside = &self.counts[self.counts.len() / 2..];
        set_aside.iter().any(|&count| count != 0)
    }

    /// Whether there is nothing to show.
    pub(crate) fn is_empty(&self) -> bool {
        self.threads == 0 && self.exits == 0 && self.shown().iter().all(|&count| count == 0)
    }

    /// Shows the counts that have been set aside, or if the target has been paused, drops them.
    fn catch_up(&mut self, state: State) {
        let width = self.counts.len() / 2;
        let (shown, set_aside) = self.counts.split_at_mut(width);
        if !state.is_paused {
            add_counts(shown, set_aside);
        }
        set_aside.fill(0);
    }

    fn can_go(&self) -> bool {
        self.holds == 0 && (self.heir.is_some() || self.is_empty())
    }
}

/// The rows of one grouping, in the order of their keys. A key's default is the least.
pub(crate) struct Groups<K, L> {
    pub(super) rows: RBTree<K, Row<K, L>>,
    pub(super) len: usize,
    /// The last serial that a row has been given, and that of the last tombstone to be dropped.
    pub(super) made: u64,
    pub(super) dropped: u64,
    pub(super) width: usize,
    /// A ring of the keys of the tombstones. Its capacity is how many are kept.
    tombstones: KVec<K>,
    oldest_tombstone: usize,
    /// Whether a read has left counts set aside, or a row that may be able to go.
    is_untidy: bool,
    /// Where the next batch of a [`Pass`] starts.
    next: Option<K>,
}

impl<K: Ord + Copy + Default, L> Groups<K, L> {
    /// Makes a grouping whose rows have `width` counts.
    pub(super) fn new(width: usize) -> Self {
        Self {
            rows: RBTree::new(),
            len: 0,
            made: 0,
            dropped: 0,
            width,
            tombstones: KVec::new(),
            oldest_tombstone: 0,
            is_untidy: false,
            next: None,
        }
    }

    /// Keeps a tombstone for each of the last `count` rows to pass their counts to an heir.
    pub(super) fn keep_tombstones(&mut self, count: usize) -> Result<(), AllocError> {
        self.tombstones.reserve(count, GFP_KERNEL)
    }

    /// Reserves the memory that a row takes.
    pub(super) fn reserve(
        &self,
        quota: &Quota,
        resource: Resource,
    ) -> Result<Option<Reserved>, Shortage> {
        let node = allocated(size_of::<(kernel::bindings::rb_node, K, Row<K, L>)>());
        let counts = allocated(2 * self.width * size_of::<u64>());
        quota.reserve(resource, node + counts).map(Some)
    }

    pub(super) fn get_mut(&mut self, key: K) -> Option<&mut Row<K, L>> {
        self.rows.get_mut(&key)
    }

    /// Adds a row for `key`, which has none. The caller has one hold on it.
    pub(super) fn insert(
        &mut self,
        key: K,
        label: L,
        memory: Option<Reserved>,
    ) -> Result<(), AllocError> {
        let row = Row {
            label,
            threads: 0,
            exits: 0,
            serial: self.made + 1,
            is_tombstone: false,
            holds: 1,
            heir: None,
            counts: KVec::from_elem(0, 2 * self.width, without_sleeping())?,
            memory,
        };
        self.rows
            .try_create_and_insert(key, row, without_sleeping())
            .map_err(|_| AllocError)?;
        self.len += 1;
        self.made += 1;
        Ok(())
    }

    /// Takes a hold on the row of `key`, if there is one.
    pub(super) fn hold(&mut self, key: K) -> Option<&mut Row<K, L>> {
        let row = self.get_mut(key)?;
        row.holds += 1;
        Some(row)
    }

    /// Names the `heir` of the row of `key`, and hands that row the caller's hold on the heir.
    pub(super) fn bequeath(&mut self, key: K, heir: K) {
        if let Some(row) = self.get_mut(key) {
            row.heir = Some(heir);
        }
    }

    /// Gives up a hold on the row of `key`.
    pub(super) fn release(&mut self, key: K, state: State) {
        self.release_after(key, state, |_| ());
    }

    /// The same, once `change` has been made to the row. That saves a search.
    #[inline(always)]
    pub(super) fn release_after(
        &mut self,
        key: K,
        state: State,
        change: impl FnOnce(&mut Row<K, L>),
    ) {
        let Some(row) = self.get_mut(key) else {
            return;
        };
        change(row);
        row.holds = row.holds.saturating_sub(1);
        if row.holds != 0 {
            return;
        }
        let is_sure_to_stay = row.heir.is_none() && row.exits != 0;
        if state.is_being_read {
            self.is_untidy = true;
        } else if !is_sure_to_stay {
            self.retire(key, state);
        }
    }

    /// Adds `amounts` to the row of `key`, if there is one.
    #[inline(always)]
    pub(super) fn add(&mut self, key: K, half: Half, amounts: &[u64]) {
        if let Some(row) = self.rows.get_mut(&key) {
            let start = half as usize * self.width;
            add_counts(&mut row.counts[start..start + self.width], amounts);
            self.is_untidy |= half == Half::SetAside;
        }
    }

    /// Removes the row of `key` if it can go, and then each heir that this lets go.
    fn retire(&mut self, mut key: K, state: State) {
        while let Some(row) = self.rows.get_mut(&key) {
            row.catch_up(state);
            if !row.can_go() {
                return;
            }
            let Some(heir) = row.heir.take() else {
                self.remove(key);
                return;
            };
            let (counts, exits) = (mem::take(&mut row.counts), row.exits);
            if let Some(heir) = self.rows.get_mut(&heir) {
                add_counts(&mut heir.counts, &counts);
                heir.exits += exits;
                heir.holds = heir.holds.saturating_sub(1);
            }
            if self.tombstones.capacity() == 0 {
                self.remove(key);
            } else {
                self.bury(key, counts);
            }
            key = heir;
        }
    }

    fn remove(&mut self, key: K) {
        if self.rows.remove(&key).is_some() {
            self.len -= 1;
        }
    }

    /// Makes the row of `key` a tombstone that shows `counts`, in place of the oldest if need be.
    fn bury(&mut self, key: K, counts: KVec<u64>) {
        if let Some(row) = self.rows.get_mut(&key) {
            self.made += 1;
            (row.counts, row.is_tombstone, row.holds) = (counts, true, 1);
            row.serial = self.made;
        }
        if self.tombstones.push_within_capacity(key).is_err() {
            let oldest = mem::replace(&mut self.tombstones[self.oldest_tombstone], key);
            self.oldest_tombstone = (self.oldest_tombstone + 1) % self.tombstones.len();
            if let Some(row) = self.rows.get(&oldest) {
                self.dropped = row.serial;
            }
            self.remove(oldest);
        }
    }
}

/// Something that a reader does to every row of every grouping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    /// Sets the counts that are shown to zero.
    Reset,
    /// Does what was put off during the read.
    Tidy,
}

/// A grouping with any kind of key.
pub(super) trait Grouping {
    /// Whether [`Pass::Tidy`] has anything to do.
    fn is_untidy(&self) -> bool;

    /// Does the next batch of `pass`, and returns whether there is another.
    fn step(&mut self, pass: Pass, state: State) -> bool;
}

impl<K: Ord + Copy + Default, L> Grouping for Groups<K, L> {
    fn is_untidy(&self) -> bool {
        self.is_untidy
    }

    fn step(&mut self, pass: Pass, state: State) -> bool {
        if self.next.is_none() {
            if pass == Pass::Tidy && !self.is_untidy {
                return false;
            }
            self.is_untidy = pass == Pass::Reset;
        }
        let (from, mut can_go) = (self.next.unwrap_or_default(), None);
        self.next = visit_batch(&mut self.rows, from, |&key, row| {
            if pass == Pass::Reset {
                row.counts[..self.width].fill(0);
                row.exits = 0;
                if mem::take(&mut row.is_tombstone) {
                    row.holds = 0;
                }
                return 3;
            }
            row.catch_up(state);
            if row.can_go() {
                can_go = Some(key);
                return BATCH;
            }
            4
        });
        if let Some(key) = can_go {
            self.retire(key, state);
        }
        self.next.is_some()
    }
}
