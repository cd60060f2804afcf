// SPDX-License-Identifier: GPL-2.0

//! `pmccount top`, which shows what each process, program or cgroup has counted in the last interval.

mod layout;
mod screen;
mod table;

use crate::{
    cli::{Grouping, Top},
    host::Host,
    output::{self, CANNOT_WRITE},
};
use anyhow::{bail, Context, Result};
use layout::Layout;
use pmccount_client::{
    process::{Ending, Role, Running, Signals},
    Cause, Counting, Measurement, Meter, Request, Split, Subject,
};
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

/// Reads the whole machine repeatedly, and keeps the previous reading to subtract.
struct Sampler {
    counting: Counting,
    /// The last readings of processes, of programs and of cgroups.
    last: [Measurement; 3],
    last_read_at: Instant,
}

impl Sampler {
    fn changes(&mut self, by: Grouping) -> Result<Table> {
        let now = self.counting.read_by(match by {
            Grouping::Process => Split::ByProcess,
            Grouping::Program => Split::ByProgram,
            Grouping::Cgroup => Split::ByCgroup,
        })?;
        now.ensure_trusted()?;
        let table = Table::of(now.since(&self.last[by as usize]));
        self.last[by as usize] = now;
        Ok(table)
    }

    /// Returns a table of the counts since the previous call.
    fn next(&mut self, by: Grouping) -> Result<Table> {
        let mut table = self.changes(by)?;
        self.last_read_at = Instant::now();
        if by == Grouping::Process {
            // The names are only a help, so the table is shown even if they can't be had.
            table.name_ended(self.changes(Grouping::Program).unwrap_or_default());
        }
        Ok(table)
    }
}

pub fn run(options: &Top, host: Host) -> Result<Ending> {
    let events = options.events.of_machine(host)?;
    let layout = Layout::new(
        options.by,
        events.iter().map(|event| event.label.clone()).collect(),
    );
    let request = Request {
        subject: Subject::Machine,
        mode: options.mode,
        ..Request::new(events)
    };
    let module = host.connect_as_root()?;
    let mut signals = Signals::catch(Role::None)?;
    let mut sampler = Sampler {
        counting: Meter::new(&module, request)?.start()?,
        last: Default::default(),
        last_read_at: Instant::now(),
    };
    if options.by == Grouping::Cgroup {
        match sampler.next(options.by) {
            Err(error) if Cause::of(&error) == Some(Cause::Gone) => {
                bail!("this kernel has no cgroups; use --by process or --by program")
            }
            outcome => _ = outcome?,
        }
    }
    let delay = Duration::from_secs_f64(options.delay);
    let tables = 0..options.iterations.map_or(u64::MAX, u64::from);
    if options.batch || options.json || !io::stdout().is_terminal() {
        let mut output = output::descriptor(1)?;
        for _ in tables {
            if signals
                .wait(&mut Running::default(), Some(sampler.last_read_at + delay))?
                .is_some()
            {
                break;
            }
            let mut table = sampler.next(options.by)?;
            table.sort(options.sort, false);
            let text = if options.json {
                layout.json(&table).to_string()
            } else {
                format!(
                    "{}\n{}\n",
                    layout.title(&table),
                    layout.lines(&table, &table.rows, None).join("\n")
                )
            };
            writeln!(output, "{text}")
                .and_then(|()| output.flush())
                .context(CANNOT_WRITE)?;
        }
        return Ok(Ending::SUCCESS);
    }
    thread::sleep(delay.min(FIRST_DELAY));
    let mut screen = Screen::open(options.sort)?;
    for _ in tables {
        let mut table = sampler.next(options.by)?;
        screen.draw(&layout, &mut table)?;
        // Input is polled at least once, even if drawing took longer than the delay.
        loop {
            let left = delay.saturating_sub(sampler.last_read_at.elapsed());
            match screen.handle_input(left.min(SIGNAL_POLL_INTERVAL))? {
                input if input == Some(false) || signals.forward_pending(None) => {
                    return Ok(Ending::SUCCESS)
                }
                Some(_) => screen.draw(&layout, &mut table)?,
                None => {}
            }
            if left.is_zero() {
                break;
            }
        }
    }
    Ok(Ending::SUCCESS)
}
