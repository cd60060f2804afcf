// SPDX-License-Identifier: GPL-2.0

//! One run of the command, in all its passes.

use super::{
    job::{Job, Ready},
    reading::Reading,
    session::Session,
    subject::Subject,
    table::Passes,
};
use crate::{
    events::distinct,
    module::Target,
    process::{Ending, Signals},
    repeat::Run,
};
use anyhow::Result;
use std::io;

/// Counts runs, and keeps what only the targets of the last one can tell.
pub struct Runner<'a> {
    job: Job<'a>,
    pub session: Session<'a>,
    /// The first run, which is made ready before the report is opened.
    first: Option<Ready<'a>>,
    /// A target of the last run, which keeps the module counting until the next.
    pub previous: Option<Target<'a>>,
    /// How many processes the command has left running.
    pub survivors: usize,
}

impl<'a> Runner<'a> {
    pub fn new(job: Job<'a>, session: Session<'a>, first: Ready<'a>) -> Self {
        Self {
            job,
            session,
            first: Some(first),
            previous: None,
            survivors: 0,
        }
    }

    /// Reads what else the report needs from `target`, before `--post` can add to it.
    fn take_stock(&mut self, target: &Target<'_>, totals: &Reading) -> Result<()> {
        // The command itself is one of the target's children.
        if totals.children > 1
            && matches!(self.job.subject, Subject::Command)
            && self.session.report.shows_notes()
        {
            let rows = target.threads()?;
            self.survivors =
                distinct(rows.iter().filter(|row| !row.has_exited).map(|row| &row.id)).len();
        }
        Ok(())
    }

    fn run_pass(&mut self, pass: usize, signals: &mut Signals) -> Result<Run<Reading>> {
        let mut ready = match self.first.take() {
            Some(first) => first,
            None => self.job.prepare(pass, self.previous.take())?,
        };
        let run = self.session.count(&mut ready, signals)?;
        if let Some(target) = ready.targets.into_iter().next() {
            self.take_stock(&target, &run.counts)?;
            // With passes, the next one needs this one's counters.
            self.previous = self.job.plan.anchor.is_none().then_some(target);
        }
        if run.ending == Ending::SUCCESS {
            self.job.finish();
        }
        Ok(run)
    }

    pub fn run(&mut self, signals: &mut Signals) -> Result<Run<Passes>> {
        let (mut counts, mut ending) = (Vec::new(), Ending::SUCCESS);
        let input_start = rustix::fs::tell(io::stdin());
        loop {
            // Every pass is to do the same work, so each reads the same input if that is a file.
            if let Some(start) = input_start.ok().filter(|_| !counts.is_empty()) {
                rustix::fs::seek(io::stdin(), rustix::fs::SeekFrom::Start(start))?;
            }
            let Run {
                counts: reading,
                ending: own,
                was_killed,
                is_invalid,
            } = self.run_pass(counts.len(), signals)?;
            counts.push(reading);
            ending = ending.or(own);
            if counts.len() == self.job.plan.passes.len()
                || was_killed
                || is_invalid
                || signals.forward_pending(None)
            {
                return Ok(Run {
                    counts,
                    ending,
                    was_killed,
                    is_invalid,
                });
            }
        }
    }
}
