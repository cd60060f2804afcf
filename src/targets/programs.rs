// SPDX-License-Identifier: GPL-2.0

//! Adding a target's counts up by program, without keeping anything for a thread but a row's number.
//!
//! A program's counts are its *offset*, plus the whole counts of the threads that are running it. So
//! only an exec or an exit has to change an offset:
//!
//! ```text
//!                                   thread's counts    offsets: sh    cc1      counts: sh   cc1
//!   sh forks a child, which runs                100              0      0             100     0
//!   the child execs cc1                         100            100   -100             100     0
//!   it runs on                                  900            100   -100             100   800
//!   it exits                                                   100    800             100   800
//! ```

use crate::abi::{
    columns::Columns,
    flaw::Flaw,
    group_report::{self, ranking_column, ProgramRow},
    limits,
    tally::Tally,
    text::Comm,
};
use kernel::{alloc::AllocError, prelude::*, rbtree::RBTree, sync::Arc};

/// The contents of the file `<pid>.programs` or `all.programs`.
pub(crate) type ProgramTable = group_report::ProgramTable<Arc<Columns>, KVVec<ProgramRow>>;

/// The number of a program's row.
#[derive(Clone, Copy, Default)]
pub(super) struct Program(u16);

impl Program {
    /// The row of every program that has none of its own.
    pub(super) const OTHERS: Self = Self(0);
}

/// The programs that a target's threads have run.
pub(super) struct Programs {
    numbers: RBTree<Comm, Program>,
    /// Each row's tally is its offset.
    rows: KVVec<ProgramRow>,
}

impl Programs {
    pub(super) fn new() -> Result<Self, AllocError> {
        let others = ProgramRow {
            name: Comm::OTHERS,
            ..ProgramRow::default()
        };
        Ok(Self {
            numbers: RBTree::new(),
            rows: KVVec::from_elem(others, 1, GFP_KERNEL)?,
        })
    }

    /// The row of the program called `name`, which is made if there is room for it.
    #[inline(never)]
    pub(super) fn find(&mut self, name: Comm) -> Program {
        if let Some(&program) = self.numbers.get(&name) {
            return program;
        }
        let program = Program(self.rows.len() as u16);
        let is_made = self.rows.len() <= limits::PROGRAM_ROWS
            && self.rows.reserve(1, GFP_KERNEL).is_ok()
            && self
                .numbers
                .try_create_and_insert(name, program, GFP_KERNEL)
                .is_ok()
            && self
                .rows
                .push_within_capacity(ProgramRow {
                    name,
                    ..ProgramRow::default()
                })
                .is_ok();
        if is_made {
            program
        } else {
            Program::OTHERS
        }
    }

    pub(super) fn name_of(&self, program: Program) -> Comm {
        self.rows[usize::from(program.0)].name
    }

    pub(super) fn offset_mut(&mut self, program: Program) -> &mut Tally {
        &mut self.rows[usize::from(program.0)].tally
    }

    /// Makes a thread that has `counts` so far one of the program `name`, and no longer of `program`.
    pub(super) fn exec(&mut self, program: &mut Program, name: Comm, counts: &Tally) {
        *self.offset_mut(*program) += counts;
        *program = self.find(name);
        *self.offset_mut(*program) -= counts;
    }

    /// Keeps the final `counts` of a thread of `program`.
    pub(super) fn exit(&mut self, program: Program, counts: &Tally) {
        self.rows[usize::from(program.0)].exits += 1;
        *self.offset_mut(program) += counts;
    }

    /// Forgets the past, as the threads' counts become zero.
    pub(super) fn reset(&mut self) {
        for row in self.rows.iter_mut() {
            (row.exits, row.tally) = (0, Tally::default());
        }
    }

    /// A copy of the offsets, to which the caller adds the live threads.
    pub(super) fn start_sum(&self) -> Result<ProgramSum, AllocError> {
        let mut rows = KVVec::new();
        rows.extend_from_slice(&self.rows, GFP_KERNEL)?;
        Ok(ProgramSum(rows))
    }
}

/// The rows of a table that is being added up.
pub(super) struct ProgramSum(KVVec<ProgramRow>);

impl ProgramSum {
    pub(super) fn row_mut(&mut self, program: Program) -> &mut ProgramRow {
        &mut self.0[usize::from(program.0)]
    }

    /// Ranks the programs, and leaves out those that have nothing to show.
    #[inline(never)]
    pub(super) fn into_table(
        self,
        columns: &Arc<Columns>,
        flaw: Option<Flaw>,
        idle: Option<&Tally>,
    ) -> Result<KBox<ProgramTable>, AllocError> {
        // Sorting the rows themselves would take too much stack.
        let (column, mut ranking) = (ranking_column(columns), KVVec::new());
        for row in self.0[1..].iter().filter(|row| !row.is_empty()) {
            ranking.push(row, GFP_KERNEL)?;
        }
        ranking.sort_unstable_by_key(|row| (core::cmp::Reverse(row.tally.0[column]), row.name));
        let mut rows = KVVec::with_capacity(ranking.len() + 1, GFP_KERNEL)?;
        for row in Iterator::chain(self.0[..1].iter(), ranking.iter().copied()) {
            rows.push(*row, GFP_KERNEL)?;
        }
        Ok(KBox::new_uninit(GFP_KERNEL)?.write(ProgramTable {
            columns: columns.clone(),
            flaw,
            rows,
            idle: idle.copied(),
        }))
    }
}
