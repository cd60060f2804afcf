// SPDX-License-Identifier: GPL-2.0

//! `pmccount top`, which shows what each process, program or cgroup has counted in the last interval.

mod layout;
mod screen;
mod table;

use crate::{
    cli::{Grouping, Top},
    module::{
        files::{untrusted, Row},
        Module, Scope, Settings, Target,
    },
    output::{self, Output, CANNOT_WRITE},
    process::{Ending, Role, Running, Signals},
};
use anyhow::{ensure, Context, Result};
use itertools::Itertools;
use layout::Layout;
use screen::Screen;
use std::{
    io::{self, IsTerminal, Write},
    thread,
    time::{Duration, Instant},
};
use table::Table;

/// How often signals are checked for while the screen waits for a key.
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The longest delay before the first table is drawn.
const FIRST_DELAY: Duration = Duration::from_millis(300);

/// Reads a system-wide target repeatedly, and keeps the previous reading to subtract.
struct Sampler<'a> {
    target: Target<'a>,
    /// The rows of processes, of programs and of cgroups, as they were last read.
    last_rows: [Vec<Row>; 3],
    last_read_at: Instant,
}

impl Sampler<'_> {
    fn changes(&mut self, by: Grouping) -> Result<Table> {
        let rows = match by {
            Grouping::Process => self.target.processes(),
            Grouping::Program => self.target.programs(),
            Grouping::Cgroup => self.target.cgroups(),
        }?;
        if let Some(flaw) = self.target.flaw_of(&rows)? {
            return Err(untrusted(&flaw));
        }
        let table = Table::between(&self.last_rows[by as usize], &rows, by);
        self.last_rows[by as usize] = rows;
        Ok(table)
    }

    /// Returns the seconds since the previous call, and a table of the counts since then.
    fn next(&mut self, by: Grouping) -> Result<(f64, Table)> {
        let (mut table, now) = (self.changes(by)?, Instant::now());
        if by == Grouping::Process {
            // The names are only a help, so the table is shown even if they can't be had.
            table.name_ended(self.changes(Grouping::Program).unwrap_or_default());
        }
        let verdict = self.target.verdict()?;
        table.unproven = self
            .target
            .events
            .iter()
            .positions(|event| verdict.is_unproven(event))
            .collect();
        let interval = now - std::mem::replace(&mut self.last_read_at, now);
        Ok((interval.as_secs_f64(), table))
    }
}

fn title(seconds: f64, layout: &Layout, table: &Table) -> String {
    let warning = match layout.unproven(table).join(", ") {
        events if events.is_empty() => events,
        events => format!("; unproven, so the zeros may be false: {events}"),
    };
    format!("pmccount top: counts of the last {seconds:.2} s{warning}")
}

fn print(output: &mut Output, seconds: f64, layout: &Layout, table: &Table) -> io::Result<()> {
    writeln!(
        output,
        "{}\n{}",
        title(seconds, layout, table),
        layout.headings()
    )?;
    for row in table.sums.iter().chain(&table.rows) {
        writeln!(output, "{}", layout.line(table, row))?;
    }
    writeln!(output)
}

pub fn run(options: &Top) -> Result<Ending> {
    let given = options.events.given()?;
    let labels = given
        .iter()
        .flatten()
        .map(|event| event.label.clone())
        .collect();
    let layout = match given {
        Some(_) => Layout::new(options.by, labels),
        None => Layout::new(options.by, vec!["cycles".into(), "instructions".into()]),
    };
    let module = Module::open_as_root()?;
    let mut signals = Signals::catch(Role::None)?;
    let settings = Settings {
        details: options.by == Grouping::Process,
        ..options.mode.into()
    };
    let events = given.map_or_else(|| module.usual_events(settings), Ok)?;
    let mut sampler = Sampler {
        target: module.add_labelled(Scope::All, &events, settings)?,
        last_rows: Default::default(),
        last_read_at: Instant::now(),
    };
    ensure!(
        options.by != Grouping::Cgroup || sampler.target.has_cgroups(),
        "this kernel has no cgroups; use --by process or --by program"
    );
    let delay = Duration::from_secs_f64(options.delay);
    let tables = 0..options.iterations.map_or(u64::MAX, u64::from);

    if options.batch || options.json || !io::stdout().is_terminal() {
        let mut output = output::Destination::Descriptor(1).open()?;
        for _ in tables {
            if signals
                .wait(
                    &mut Running::start(&[], &[])?,
                    Some(sampler.last_read_at + delay),
                )?
                .is_some()
            {
                break;
            }
            let (seconds, mut table) = sampler.next(options.by)?;
            table.sort(options.sort, false);
            let printed = match options.json {
                true => writeln!(output, "{}", layout.json(&table, seconds)),
                false => print(&mut output, seconds, &layout, &table),
            };
            printed
                .and_then(|()| output.flush())
                .context(CANNOT_WRITE)?;
        }
        return Ok(Ending::SUCCESS);
    }

    thread::sleep(delay.min(FIRST_DELAY));
    let mut screen = Screen::open(options.sort)?;
    for _ in tables {
        let (seconds, mut table) = sampler.next(options.by)?;
        screen.draw(&title(seconds, &layout, &table), &layout, &mut table)?;
        // Input is polled at least once, even if drawing took longer than the delay.
        loop {
            let left = delay.saturating_sub(sampler.last_read_at.elapsed());
            match screen.handle_input(left.min(SIGNAL_POLL_INTERVAL))? {
                input if input == Some(false) || signals.forward_pending(None) => {
                    return Ok(Ending::SUCCESS)
                }
                Some(_) => screen.draw(&title(seconds, &layout, &table), &layout, &mut table)?,
                None => {}
            }
            if left.is_zero() {
                break;
            }
        }
    }
    Ok(Ending::SUCCESS)
}
