// SPDX-License-Identifier: GPL-2.0

//! One counted run: starting the command, the delay, the intervals, `--control` and the time-out.

use super::{
    control::{Control, Order},
    cpu_time::{self, CpuTime},
    job::Ready,
    reading::Reading,
    report::Report,
    split::Split,
    subject::Subject,
};
use crate::{
    cli::Stat,
    function::Function,
    module::{Module, Target},
    output::say_plainly,
    process::{Ending, Running, Signals, User, Woken},
    repeat::Run,
    spans::Spans,
};
use anyhow::Result;
use std::time::{Duration, Instant};

/// What a run needs, which stays the same from one run to the next.
pub struct Session<'a> {
    pub options: &'a Stat,
    pub subject: &'a Subject,
    /// `-n` needs no module.
    pub module: Option<&'a Module>,
    pub functions: &'a [Function],
    pub report: Report<'a>,
    pub control: Option<Control>,
    /// Whom to run the command as, if not as this process's user.
    pub user: Option<User>,
    /// Whether each reading needs the user and system time of running tasks or CPUs.
    pub needs_cpu_time: bool,
}

/// The state of a run.
struct Progress<'a> {
    targets: &'a [Target<'a>],
    running: &'a mut Running,
    began: Instant,
    /// The time that the subject, or else this process's children, had used at the start.
    cpu_time: Option<CpuTime>,
    /// The reading at the end of the last interval.
    before: Reading,
    /// Whether `--timeout` has ended the command.
    has_timed_out: bool,
}

fn milliseconds(count: u32) -> Duration {
    Duration::from_millis(count.into())
}

fn set_counting(targets: &[Target<'_>], is_on: bool) -> Result<()> {
    targets
        .iter()
        .try_for_each(|target| target.set_paused(!is_on))?;
    say_plainly(if is_on {
        "Events enabled"
    } else {
        "Events disabled"
    });
    Ok(())
}

impl Session<'_> {
    /// Counts one run that has been made ready.
    pub fn count(&mut self, ready: &mut Ready<'_>, signals: &mut Signals) -> Result<Run<Reading>> {
        if self.options.when.delay.is_some_and(|delay| delay != 0) {
            say_plainly("Events disabled");
        }
        // Running tasks and CPUs have been counted since their targets were added.
        let began = ready.counting_since.unwrap_or_else(Instant::now);
        let (cpu_time, targets) = (self.cpu_time(), &ready.targets[..]);
        if let Subject::Cgroups(cgroups) = self.subject {
            cgroups.look_up_again();
        }
        let (processes, threads) = self.subject.tasks();
        let mut running = match ready.held.take() {
            Some(held) => held.release(),
            None if self.options.subject.command.is_empty() => Running::follow(processes, threads)?,
            None => Running::start_with(&self.options.subject.command, self.user.as_ref(), |_| ())?,
        };
        let mut progress = Progress {
            targets,
            running: &mut running,
            began,
            cpu_time,
            before: Reading::default(),
            has_timed_out: false,
        };
        let watched = self.watch(&mut progress, signals);
        let has_timed_out = progress.has_timed_out;
        // Whatever has happened to the counting or the output, the command is waited for.
        let ending = match watched {
            Ok((_, Some(ending))) => ending,
            _ if running.child_pid().is_some() => signals.finish(&mut running)?,
            _ => Ending::SUCCESS,
        };
        let (counts, _) = watched?;
        Ok(Run {
            is_invalid: counts.flaw.is_some(),
            was_killed: matches!(ending, Ending::Signal(_)) && !has_timed_out,
            counts,
            ending,
        })
    }

    fn cpu_time(&self) -> Option<CpuTime> {
        match self.subject {
            Subject::Command => cpu_time::of_children(),
            subject => self.needs_cpu_time.then(|| cpu_time::of_subject(subject))?,
        }
    }

    /// Reads the targets. Only a final reading has the counters checked, which interrupts CPUs.
    fn read(&self, progress: &Progress<'_>, is_final: bool) -> Result<Reading> {
        let (targets, elapsed) = (progress.targets, progress.began.elapsed());
        let mut reading = Reading::take(targets, self.subject, Split::from(self.options), elapsed)?;
        if self.options.when.interval.is_some() {
            reading.merge_unlisted_threads();
        }
        reading.cpu_time = match (self.subject, progress.running.child_pid()) {
            (Subject::Command, Some(pid)) => cpu_time::of_process(pid),
            _ => cpu_time::between(progress.cpu_time, self.cpu_time()),
        };
        if let (Some(target), true) = (targets.first(), is_final) {
            reading.spans = Spans::read(target, self.functions)?;
        }
        if let Some(module) = self.module.filter(|_| is_final) {
            reading.flaw = reading.flaw.or(module.check_targets(targets)?);
        }
        Ok(reading)
    }

    /// Reads the targets, and with `-I` prints the interval that has just ended.
    fn end_interval(&mut self, progress: &mut Progress<'_>, is_final: bool) -> Result<()> {
        let now = self.read(progress, is_final)?;
        if self.options.when.interval.is_some() {
            self.report.interval(now.since(&progress.before))?;
        }
        progress.before = now;
        Ok(())
    }

    /// Carries out what has come from `--control`.
    fn obey(&mut self, progress: &mut Progress<'_>) -> Result<()> {
        for order in self
            .control
            .as_mut()
            .map_or(Ok(Vec::new()), Control::receive)?
        {
            if order != Order::Ping {
                set_counting(progress.targets, order == Order::Enable)?;
            }
            self.control.iter_mut().for_each(Control::acknowledge);
            if order != Order::Ping && self.options.when.interval.is_some() {
                self.end_interval(progress, false)?;
            }
        }
        Ok(())
    }

    /// Waits for the end of the run, or until `deadline`, and obeys `--control` meanwhile.
    fn wait(
        &mut self,
        progress: &mut Progress<'_>,
        signals: &mut Signals,
        deadline: Option<Instant>,
    ) -> Result<Option<Ending>> {
        loop {
            let input = self.control.as_ref().and_then(Control::descriptor);
            match signals.wait_for_input(progress.running, deadline, input)? {
                Woken::Ended(ending) => return Ok(Some(ending)),
                Woken::TimedOut => return Ok(None),
                Woken::Readable => self.obey(progress)?,
            }
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Ok(None);
            }
        }
    }

    /// Counts to the end. Returns the totals, and how the run ended unless it is still going on.
    fn watch(
        &mut self,
        progress: &mut Progress<'_>,
        signals: &mut Signals,
    ) -> Result<(Reading, Option<Ending>)> {
        let when = &self.options.when;
        let mut ending = None;
        if let Some(delay @ 1..) = when.delay {
            ending = self.wait(
                progress,
                signals,
                Some(progress.began + milliseconds(delay as u32)),
            )?;
            set_counting(progress.targets, true)?;
            (progress.began, progress.before.elapsed) = (Instant::now(), Duration::ZERO);
        }
        let period = when
            .interval
            .or(when.timeout.filter(|&timeout| timeout != 0))
            .map(milliseconds);
        let mut deadline = period.map(|period| progress.began + period);
        let mut intervals = 0;
        while ending.is_none() {
            ending = self.wait(progress, signals, deadline)?;
            intervals += 1;
            if ending.is_some() || when.interval_count == Some(intervals) {
                break;
            }
            if when.interval.is_none() {
                progress.has_timed_out = true;
                ending = Some(signals.terminate(progress.running)?);
                break;
            }
            self.end_interval(progress, false)?;
            // Each deadline is based on the previous one, so that the intervals don't drift. Missed
            // deadlines are not made up for.
            deadline = deadline
                .zip(period)
                .map(|(last, period)| (last + period).max(Instant::now()));
        }
        self.end_interval(progress, true)?;
        Ok((std::mem::take(&mut progress.before), ending))
    }
}
