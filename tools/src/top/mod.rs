// SPDX-License-Identifier: GPL-2.0

//! `pmccount top`, which shows what each process has counted in the last interval.

mod screen;
mod table;

use crate::{
    abi::encoding::Named,
    cli::Top,
    events::named,
    module::{
        files::{untrusted, Row},
        Module, Scope, Target,
    },
    output::{self, Output, CANNOT_WRITE},
    process::{Ending, Role, Running, Signals},
};
use anyhow::{Context, Result};
use screen::Screen;
use std::{
    io::{self, IsTerminal, Write},
    thread,
    time::{Duration, Instant},
};
use table::{Table, COLUMNS};

/// How often signals are checked for while the screen waits for a key.
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The longest delay before the first table is drawn.
const FIRST_DELAY: Duration = Duration::from_millis(300);

/// Reads a system-wide target repeatedly, and keeps the previous reading to subtract.
struct Sampler<'a> {
    target: Target<'a>,
    last_rows: Vec<Row>,
    last_read_at: Instant,
}

impl Sampler<'_> {
    /// Returns a title, and a table of the counts since the previous call.
    fn next(&mut self) -> Result<(String, Table)> {
        let (rows, now) = (self.target.processes()?, Instant::now());
        if rows.iter().any(|row| !row.is_valid) {
            return Err(untrusted(&self.target.flaw()?.unwrap_or_default()));
        }
        let title = format!(
            "pmccount top: counts of the last {:.2} s",
            (now - self.last_read_at).as_secs_f64()
        );
        let table = Table::between(&self.last_rows, &rows);
        (self.last_rows, self.last_read_at) = (rows, now);
        Ok((title, table))
    }
}

fn print(output: &mut Output, title: &str, table: &Table) -> io::Result<()> {
    writeln!(
        output,
        "{title}\n{}",
        table::lay_out(COLUMNS.map(|column| column.0.into()))
    )?;
    table
        .sums()
        .chain(table.processes())
        .try_for_each(|line| writeln!(output, "{line}"))?;
    writeln!(output)?;
    output.flush()
}

pub fn run(options: &Top) -> Result<Ending> {
    let (module, settings) = (&Module::open()?, options.mode.into());
    let mut signals = Signals::catch(Role::None)?;
    let target = module.add(
        Scope::All,
        &module
            .add_most_of(
                &[named(Named::Cycles), named(Named::Instructions)],
                settings,
            )?
            .0
            .events,
        settings,
    )?;
    let mut sampler = Sampler {
        target,
        last_rows: Vec::new(),
        last_read_at: Instant::now(),
    };
    let delay = Duration::from_secs_f64(options.delay);
    let tables = 0..options.iterations.map_or(u64::MAX, u64::from);

    if options.batch || !io::stdout().is_terminal() {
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
            let (title, mut table) = sampler.next()?;
            table.sort(options.sort, false);
            print(&mut output, &title, &table).context(CANNOT_WRITE)?;
        }
        return Ok(Ending::SUCCESS);
    }

    thread::sleep(delay.min(FIRST_DELAY));
    let mut screen = Screen::open(options.sort)?;
    for _ in tables {
        let (title, mut table) = sampler.next()?;
        screen.draw(&title, &mut table)?;
        // Input is polled at least once, even if drawing took longer than the delay.
        loop {
            let left = delay.saturating_sub(sampler.last_read_at.elapsed());
            match screen.handle_input(left.min(SIGNAL_POLL_INTERVAL))? {
                input if input == Some(false) || signals.forward_pending(None) => {
                    return Ok(Ending::SUCCESS)
                }
                Some(_) => screen.draw(&title, &mut table)?,
                None => {}
            }
            if left.is_zero() {
                break;
            }
        }
    }
    Ok(Ending::SUCCESS)
}
