// SPDX-License-Identifier: GPL-2.0

//! One counted run: starting the command, the delay, the intervals, the orders and the time-out.

use super::{
    control::{Control, Order},
    counting::Counting,
    job::{Delay, Job, Progress},
    meter::Meter,
    request::Subject,
};
use crate::{
    caveat::{About, Caveat, CaveatCode},
    measurement::Measurement,
    module::Scope,
    process::{Ending, Run, Running, Signals, Woken},
};
use anyhow::Result;
use itertools::Itertools;
use std::{sync::Arc, time::Instant};

type Observer<'a> = dyn FnMut(Progress<'_>) -> Result<()> + 'a;

/// One pass whose command has been started.
struct Watch<'a, 'b> {
    job: &'a mut Job,
    counting: &'a mut Counting,
    running: &'a mut Running,
    signals: &'a mut Signals,
    observe: &'a mut Observer<'b>,
    /// The reading at the end of the last interval.
    last: Measurement,
    /// How the command has ended, if it has.
    ending: Option<Ending>,
    has_timed_out: bool,
}

impl Watch<'_, '_> {
    fn set_counting(&mut self, is_on: bool) -> Result<()> {
        self.counting.set_paused(!is_on)?;
        (self.observe)(Progress::Counting(is_on))
    }

    /// Reads the targets. Only a final reading has the counters checked, which interrupts CPUs.
    fn end_interval(&mut self, is_final: bool) -> Result<()> {
        self.counting.command = self.running.child_pid();
        let now = if is_final {
            self.counting.finish()?
        } else {
            self.counting.read()?
        };
        if self.job.interval.is_some() {
            (self.observe)(Progress::Interval(&now.since(&self.last)))?;
        }
        self.last = now;
        Ok(())
    }

    /// Carries out the orders that have come.
    fn obey(&mut self) -> Result<()> {
        for order in self
            .job
            .control
            .as_mut()
            .map_or(Ok(Vec::new()), Control::receive)?
        {
            match &order {
                &Order::Count(is_on) => self.set_counting(is_on)?,
                Order::Ping => {}
                Order::Unknown(text, _) => {
                    (self.observe)(Progress::Remark(&format!(
                        "the orders are enable, disable and ping, and not '{text}'"
                    )))?;
                }
            }
            if let (Some(control), false) = (
                &mut self.job.control,
                matches!(order, Order::Unknown(_, false)),
            ) {
                control.acknowledge();
            }
            if matches!(order, Order::Count(_)) && self.job.interval.is_some() {
                self.end_interval(false)?;
            }
        }
        Ok(())
    }

    /// Waits for the end of the run, or until `deadline`, and obeys any orders meanwhile.
    fn wait(&mut self, deadline: Option<Instant>) -> Result<()> {
        while self.ending.is_none() {
            let input = self.job.control.as_ref().and_then(Control::descriptor);
            match self.signals.wait_for_input(self.running, deadline, input)? {
                Woken::Ended(ending) => self.ending = Some(ending),
                Woken::Readable => self.obey()?,
                Woken::TimedOut => {}
            }
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                break;
            }
        }
        Ok(())
    }

    /// Counts to the end, and leaves the final reading in `last`. The command may still be running.
    fn count(&mut self) -> Result<()> {
        if let Delay::For(delay) = self.job.delay {
            self.wait(Some(self.counting.began + delay))?;
            self.set_counting(true)?;
            // The times of intervals that an order has ended already must not be repeated.
            if self.last.columns.is_empty() {
                self.counting.began = Instant::now();
            }
        }
        let period = self.job.interval.or(self.job.timeout);
        let mut deadline = period.map(|period| self.counting.began + period);
        for intervals in 1.. {
            self.wait(deadline)?;
            if self.ending.is_some() || self.job.interval_count.map(u64::from) == Some(intervals) {
                break;
            }
            let Some(interval) = self.job.interval else {
                self.has_timed_out = true;
                self.ending = Some(self.signals.terminate(self.running)?);
                break;
            };
            self.end_interval(false)?;
            // Each deadline is based on the previous one, so that the intervals don't drift. Missed
            // deadlines are not made up for.
            deadline = deadline.map(|last| (last + interval).max(Instant::now()));
        }
        self.end_interval(true)
    }
}

/// Puts the counts of the pass with this index, which are in `later`, into those of the earlier passes.
fn merge(all: &mut Measurement, later: Measurement, pass: usize) {
    let columns = all
        .columns
        .iter()
        .positions(|column| column.pass == Ok(pass))
        .collect_vec();
    for row in &mut all.rows {
        if let Some(own) = later.row(&row.owner) {
            for &index in &columns {
                row.counts[index] = own.counts[index].clone();
            }
        }
    }
    for span in later.spans {
        let Some(known) = all.spans.iter_mut().find(|known| known.of == span.of) else {
            all.spans.push(span);
            continue;
        };
        for &index in &columns {
            known.counts[index] = span.counts[index];
        }
    }
    for caveat in later.caveats {
        if !all
            .caveats
            .iter()
            .any(|known| (known.code, &known.about) == (caveat.code, &caveat.about))
        {
            all.caveats.push(caveat);
        }
    }
    if let (Some((_, counts)), Some((_, more))) = (&mut all.anchor, later.anchor) {
        counts.extend(more);
    }
    if let Some(reason) = later.flaw {
        all.spoil(reason);
    }
}

/// Says how far the passes of `result` have differed, if there have been several.
fn on_passes(result: &Measurement) -> Option<Caveat> {
    let (anchor, counts) = result
        .anchor
        .as_ref()
        .filter(|(_, counts)| counts.len() > 1)?;
    let (&least, &most) = counts.iter().minmax().into_option()?;
    let percent = 100.0 * (most - least) as f64 / most.max(1) as f64;
    let sentence = format!(
        "the counts come from {} runs of the command, whose {anchor} differed by {percent:.4}%",
        counts.len()
    );
    Some(Caveat::new(
        CaveatCode::SeveralPasses,
        About::Everything,
        sentence,
    ))
}

impl Meter {
    /// Runs `job` once, in all its passes. This handles no signal.
    pub fn measure(&mut self, mut job: Job) -> Result<Run<Measurement>> {
        self.run(&mut job, &mut Signals::none()?, &mut |_| Ok(()))
    }

    /// The same, while `signals` are passed on to the command and `observe` is told what happens. If
    /// `observe` fails, the command is waited for before its error is returned.
    ///
    /// A pass that is killed or can't be trusted is the last.
    pub fn run(
        &mut self,
        job: &mut Job,
        signals: &mut Signals,
        observe: &mut Observer<'_>,
    ) -> Result<Run<Measurement>> {
        let mut run = self.run_pass(0, job, signals, observe)?;
        for pass in 1..self.plan.passes.len() {
            if run.was_killed || run.why_last.is_some() || signals.forward_pending(None) {
                break;
            }
            let later = self.run_pass(pass, job, signals, observe)?;
            merge(&mut run.result, later.result, pass);
            run.ending = run.ending.or(later.ending);
            (run.was_killed, run.why_last) = (later.was_killed, later.why_last);
        }
        run.result.caveats.extend(on_passes(&run.result));
        Ok(run)
    }

    /// Each pass has new targets, so that children left over from the last one aren't counted.
    fn run_pass(
        &mut self,
        pass: usize,
        job: &mut Job,
        signals: &mut Signals,
        observe: &mut Observer<'_>,
    ) -> Result<Run<Measurement>> {
        job.prepare()?;
        let functions = match &mut job.functions {
            Some(finder) => finder.find(&job.launch)?,
            None => Arc::default(),
        };
        if job.syncs {
            rustix::fs::sync();
        }
        job.input.rewind()?;
        let request = self.request.clone();
        let is_of_command = matches!(request.subject, Subject::Commands);
        let (mut held, mut scopes) = (None, request.scopes());
        if is_of_command && request.no_inherit {
            let (running, pid) = job.launch.hold()?;
            (held, scopes) = (Some(running), vec![Scope::NextProgramOf(pid)]);
        }
        let is_delayed = job.delay != Delay::None;
        let mut counting = self.start_pass(
            pass,
            scopes,
            is_delayed,
            !is_delayed && job.control.is_none(),
        )?;
        counting.has_intervals = job.interval.is_some();
        counting.probe(functions)?;
        observe(Progress::Ready)?;
        if is_delayed {
            observe(Progress::Counting(false))?;
        }
        // Running tasks and CPUs have been counted since their targets were added.
        if is_of_command {
            counting.began = Instant::now();
        }
        let (processes, threads) = request.subject.running_tasks();
        let mut running = match held {
            Some(held) => held.release(),
            None if job.launch.words.is_empty() => Running::follow(processes, threads)?,
            None => job.launch.start()?,
        };
        let mut watch = Watch {
            job,
            counting: &mut counting,
            running: &mut running,
            signals,
            observe,
            last: Measurement::default(),
            ending: None,
            has_timed_out: false,
        };
        let counted = watch.count();
        let Watch {
            last: result,
            ending,
            has_timed_out,
            ..
        } = watch;
        // Whatever has happened to the counting or to the observer, the command is waited for.
        let ending = match ending {
            Some(ending) => ending,
            None if running.child_pid().is_some() => signals.finish(&mut running)?,
            None => Ending::SUCCESS,
        };
        counted?;
        self.keep_counters(counting);
        // As in perf, a failure of this script changes nothing.
        if let (Some(script), Ending::SUCCESS) = (&job.post, ending) {
            if let Err(error) = script.run_script("after") {
                observe(Progress::Remark(&format!("{error:#}")))?;
            }
        }
        Ok(Run {
            why_last: result
                .flaw
                .is_some()
                .then_some("the last cannot be trusted"),
            was_killed: matches!(ending, Ending::Signal(_)) && !has_timed_out,
            result,
            ending,
        })
    }
}
