// SPDX-License-Identifier: GPL-2.0

//! The contents of a process target's files, and of the two that a system-wide target has too.

use super::target::Target;
use crate::{
    abi::{
        limits::KINDS,
        refusal::Refusal,
        report::{RunState, Summary},
        tables::{KindLine, ProgramLine, ThreadLine},
        text::Comm,
    },
    ledger::{CpuKey, Rows, Scope, ThreadKey},
};
use kernel::prelude::*;

/// The counts of each program.
pub(crate) struct Programs {
    /// The row of the programs that have none of their own is called [`Comm::OTHERS`].
    pub(crate) rows: Rows<ProgramLine>,
    /// Only a system-wide target has a row here.
    pub(crate) idle: Rows<()>,
}

impl Target {
    /// The totals of a process target up to this moment, in one row.
    #[inline(never)]
    pub(crate) fn totals(&self) -> Result<(Summary, Rows<Comm>), Refusal> {
        // If it has ended by now, the counts are final.
        let is_live = self.is_live();
        let frozen = self.freeze()?;
        let total = frozen.copy(
            |all| &mut all.processes,
            |_, row| Some(row.label.refresh().comm),
        )?;
        let (census, health) = (self.census(), self.health());
        let summary = Summary {
            pid: self.name().pid,
            comm: total.labels[0],
            state: if is_live {
                RunState::of_live(census.has_started, frozen.is_paused())
            } else {
                RunState::Exited
            },
            mode: self.mode,
            flaw: health.flaw,
            threads: census.threads,
            children: census.children,
            throttled: health.throttled,
            unproven: health.unproven,
            is_meddled: health.is_meddled,
            peak_memory: census.peak_memory,
            stopped: census.stopped,
        };
        Ok((summary, total))
    }

    /// The threads of a process target, up to this moment.
    #[inline(never)]
    pub(crate) fn threads(&self) -> Result<Rows<ThreadLine>, Refusal> {
        let frozen = self.freeze()?;
        let is_paused = frozen.is_paused();
        let rows = frozen.copy(
            |all| &mut all.threads,
            |key, row| {
                if row.label.task.is_none() && row.is_empty() {
                    return None;
                }
                let mut line = ThreadLine::default();
                match *key {
                    ThreadKey::Sum(program) => line.comm = program,
                    ThreadKey::One(id) => {
                        // A thread is shown as ended only with its final counts.
                        if row.label.task.is_some() || row.is_behind() {
                            line.state = RunState::of_live(row.label.has_started, is_paused);
                        }
                        let thread = row.label.refresh();
                        (line.pid, line.tid, line.comm) = (id.process.pid, thread.tid, thread.comm);
                        line.local_tid = match &thread.task {
                            Some(task) => self.tasks.local_tid(task),
                            None => thread.local_tid,
                        };
                        line.serial = row.serial as u32;
                    }
                }
                Some(line)
            },
        );
        Ok(rows?)
    }

    /// The programs that have anything to show, up to this moment.
    #[inline(never)]
    pub(crate) fn programs(&self) -> Result<Programs, Refusal> {
        let frozen = self.freeze()?;
        let rows = frozen.copy(
            |all| &mut all.programs,
            |&name, row| {
                (!row.is_empty()).then_some(ProgramLine {
                    name,
                    threads: row.threads,
                    exits: row.exits,
                })
            },
        )?;
        let idle = frozen.copy(
            |all| &mut all.cpus,
            |&key, _| (key == CpuKey::Idle).then_some(()),
        )?;
        Ok(Programs { rows, idle })
    }

    /// The name and the counted slots of each kind of core that the target has known.
    pub(crate) fn kinds(&self) -> [Option<KindLine>; KINDS] {
        let (kinds, known) = (self.cores.kinds(), self.health().kinds);
        let mut lines = [None; KINDS];
        for (line, kind) in lines.iter_mut().zip(kinds.iter().take(known)) {
            let events = self.columns().iter();
            let counted = events.filter(|(event, _)| kind.encoding_of(event).is_some());
            *line = Some(KindLine {
                name: kinds.name_of(kind),
                counted: counted.map(|(_, slot)| slot).collect(),
            });
        }
        lines
    }

    /// The count of each event on each kind of core up to this moment, and whether those can be trusted.
    #[inline(never)]
    pub(crate) fn by_kind(&self) -> Result<(Rows<KindLine>, bool), Refusal> {
        let (columns, events) = (self.columns(), self.columns().events.len());
        let frozen = self.freeze()?;
        // These are the rows of whole counts that are all of one kind, with that kind's number.
        let whole = if self.scope() == Scope::System {
            frozen.copy(|all| &mut all.cpus, |&key, _| self.kind_of(key))?
        } else {
            frozen.copy(|all| &mut all.processes, |_, _| Some(0))?
        };
        drop(frozen);
        let mut rows = Rows::with_capacity(KINDS, events, self.quota())?;
        for (kind, line) in self.kinds().into_iter().flatten().enumerate() {
            if self.is_split {
                rows.push(line, &whole.counts(0)[columns.width() + kind * events..]);
                continue;
            }
            rows.push(line, &[]);
            for (_, counts) in whole.iter().filter(|&(&of, _)| of == kind) {
                for (index, sum) in rows.counts_mut(kind).iter_mut().enumerate() {
                    *sum = sum.wrapping_add(counts[columns.whole(index)]);
                }
            }
        }
        // A second kind may have come online after counting had begun without a split.
        let is_mixed = self.scope() != Scope::System && !self.is_split && rows.len() > 1;
        Ok((rows, !is_mixed && self.health().flaw.is_none()))
    }

    /// The number of the kind of the CPU that has this row, if it has been online.
    pub(super) fn kind_of(&self, key: CpuKey) -> Option<usize> {
        let CpuKey::Cpu(number) = key else {
            return None;
        };
        self.cores
            .known_kind_of(kernel::cpu::CpuId::from_u32(number)?)
    }
}
