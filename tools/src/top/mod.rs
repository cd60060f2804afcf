// SPDX-License-Identifier: GPL-2.0

//! `pmccount top`.

mod screen;
mod table;

use crate::{
    abi::event::Named,
    cli::Top,
    events::named,
    module::{
        files::{untrusted, Row},
        Module, Scope, Target,
    },
    output::CANNOT_WRITE,
    process::{Ending, Running, Signals},
};
use anyhow::{Context, Result};
use screen::Screen;
use std::{
    io::{self, IsTerminal, Write},
    thread,
    time::{Duration, Instant},
};
use table::{Table, COLUMNS};

/// How soon a signal is noticed while the screen waits for a key.
const SIGNAL_DELAY: Duration = Duration::from_millis(100);

/// The longest wait for the first screen.
const FIRST_DELAY: Duration = Duration::from_millis(300);

/// Reads all tasks, again and again.
struct Sampler<'a> {
    target: Target<'a>,
    last: Vec<Row>,
    at: Instant,
}

impl Sampler<'_> {
    /// A title, and what has happened since the last call.
    fn next(&mut self) -> Result<(String, Table)> {
        let (rows, now) = (self.target.processes()?, Instant::now());
        if rows.iter().any(|row| !row.is_valid) {
            return Err(untrusted(&self.target.flaw()?.unwrap_or_default()));
        }
        let title = format!(
            "pmccount top: counts of the last {:.2} s",
            (now - self.at).as_secs_f64()
        );
        let table = Table::between(&self.last, &rows);
        (self.last, self.at) = (rows, now);
        Ok((title, table))
    }
}

fn print(title: &str, table: &Table) -> io::Result<()> {
    let mut output = io::BufWriter::new(io::stdout());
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
    let mut signals = Signals::catch(false)?;
    let target = module.add(
        Scope::All,
        &module
            .fit(
                &[named(Named::Cycles), named(Named::Instructions)],
                settings,
            )?
            .0
            .events,
        settings,
    )?;
    let mut sampler = Sampler {
        target,
        last: Vec::new(),
        at: Instant::now(),
    };
    let delay = Duration::from_secs_f64(options.delay);
    let tables = 0..options.iterations.map_or(u64::MAX, u64::from);

    if options.batch || !io::stdout().is_terminal() {
        for _ in tables {
            if signals
                .wait(&mut Running::start(&[], &[])?, Some(sampler.at + delay))?
                .is_some()
            {
                break;
            }
            let (title, mut table) = sampler.next()?;
            table.sort(options.sort, false);
            print(&title, &table).context(CANNOT_WRITE)?;
        }
        return Ok(Ending::SUCCESS);
    }

    thread::sleep(delay.min(FIRST_DELAY));
    let mut screen = Screen::open(options.sort)?;
    for _ in tables {
        let (title, mut table) = sampler.next()?;
        screen.draw(&title, &mut table)?;
        // It listens at least once, even if drawing has used up the delay.
        loop {
            let left = delay.saturating_sub(sampler.at.elapsed());
            match screen.listen(left.min(SIGNAL_DELAY))? {
                heard if heard == Some(false) || signals.pass_on(None) => {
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
