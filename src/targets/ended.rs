// SPDX-License-Identifier: GPL-2.0

//! What a process target keeps of its threads that have exited.

use crate::abi::{
    limits,
    report::{Details, Row, RunState},
    tally::{ByKind, Tally},
    text::Comm,
    usage::Usage,
};
use kernel::prelude::*;

/// The sum of some threads that have no row of their own.
#[derive(Clone, Copy, Default)]
struct Unlisted {
    name: Comm,
    tally: Tally,
    usage: Usage,
}

/// The counts of the threads that have exited.
#[derive(Default)]
pub(super) struct Ended {
    pub(super) total: Tally,
    pub(super) usage: Usage,
    pub(super) by_kind: ByKind,
    /// The first [`limits::ENDED_ROWS`] of them.
    rows: KVVec<Row>,
    /// The later ones, by program as far as that is known and there is room, and then all the rest.
    by_program: KVVec<Unlisted>,
    others: Option<Unlisted>,
}

impl Ended {
    /// Keeps the final `row` of a thread, which may be summed with others of its `program`.
    #[inline(never)]
    pub(super) fn add(&mut self, row: &Row, program: Option<Comm>) {
        self.total += &row.tally;
        self.usage += &row.details.usage;
        if self.rows.len() == limits::ENDED_ROWS || self.rows.push(*row, GFP_KERNEL).is_err() {
            let sum = match program.and_then(|name| self.index_of(name)) {
                Some(index) => &mut self.by_program[index],
                None => self.others.get_or_insert(Unlisted {
                    name: Comm::OTHERS,
                    ..Unlisted::default()
                }),
            };
            sum.tally += &row.tally;
            sum.usage += &row.details.usage;
        }
    }

    /// The index in `by_program` of the sum for `name`, which is made if there is room for it.
    fn index_of(&mut self, name: Comm) -> Option<usize> {
        let count = self.by_program.len();
        self.by_program
            .iter()
            .position(|sum| sum.name == name)
            .or_else(|| {
                let sum = (count < limits::ENDED_PROGRAM_ROWS).then_some(Unlisted {
                    name,
                    ..Unlisted::default()
                })?;
                self.by_program.push(sum, GFP_KERNEL).ok().map(|()| count)
            })
    }

    /// The most rows that [`Self::for_each_row`] will give.
    pub(super) fn row_count(&self) -> usize {
        self.rows.len() + self.by_program.len() + 1
    }

    pub(super) fn for_each_row(&self, mut each: impl FnMut(&Row)) {
        self.rows.iter().for_each(&mut each);
        for sum in Iterator::chain(self.by_program.iter(), &self.others) {
            each(&Row {
                pid: 0,
                tid: 0,
                state: RunState::Exited,
                comm: sum.name,
                tally: sum.tally,
                serial: 0,
                details: Details {
                    usage: sum.usage,
                    local_tid: 0,
                },
            });
        }
    }
}
