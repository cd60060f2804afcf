// SPDX-License-Identifier: GPL-2.0

//! `pmccount top`, which shows what each process, program, workload or cgroup has counted in the last
//! interval.
//!
//! - `sampler` reads the machine, and makes a `table` of each interval.
//! - `layout` turns that into lines or JSON, with `names` to make those fit.
//! - `screen` draws the lines on a terminal, and handles the keys.

mod layout;
mod names;
mod sampler;
mod screen;
mod table;

use crate::{
    cli::Top,
    host::Host,
    output::{self, CANNOT_WRITE},
};
use anyhow::{Context, Result};
use layout::Layout;
use pmccount_client::{
    process::{Ending, Role, Running, Signals},
    workloads::Workloads,
    Meter, Request, Subject,
};
use sampler::Sampler;
use screen::{Input, Screen};
use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

/// How often signals are checked for while the screen waits for a key.
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The longest delay before the first table of a kind is drawn.
const FIRST_DELAY: Duration = Duration::from_millis(300);

/// The numbers of the tables that are to be shown.
fn tables(options: &Top) -> std::ops::Range<u64> {
    0..options.iterations.map_or(u64::MAX, u64::from)
}

fn print_tables(
    options: &Top,
    mut sampler: Sampler,
    events: &[String],
    mut signals: Signals,
) -> Result<()> {
    let (mut output, delay) = (
        output::descriptor(1)?,
        Duration::from_secs_f64(options.delay),
    );
    for _ in tables(options) {
        let due = sampler.last_read_at + delay;
        if signals.wait(&mut Running::default(), Some(due))?.is_some() {
            break;
        }
        let table = sampler.next()?;
        let (layout, rows) = (
            Layout::new(&table, events),
            table.shown(&options.filter, options.sort, false),
        );
        let text = if options.json {
            layout.json(&rows).to_string()
        } else {
            format!(
                "{}\n{}\n",
                layout.title(),
                layout.plain_lines(&rows).join("\n")
            )
        };
        writeln!(output, "{text}")
            .and_then(|()| output.flush())
            .context(CANNOT_WRITE)?;
    }
    Ok(())
}

fn draw_tables(
    options: &Top,
    mut sampler: Sampler,
    events: &[String],
    mut signals: Signals,
) -> Result<()> {
    let delay = Duration::from_secs_f64(options.delay);
    std::thread::sleep(delay.min(FIRST_DELAY));
    let mut screen = Screen::open(options.sort, options.filter.clone())?;
    for _ in tables(options) {
        let table = sampler.next()?;
        let (layout, mut due) = (Layout::new(&table, events), delay);
        screen.draw(&layout)?;
        // Input is polled at least once, even if drawing took longer than the delay.
        loop {
            let left = due.saturating_sub(sampler.last_read_at.elapsed());
            let input = screen.handle_input(&table, left.min(SIGNAL_POLL_INTERVAL))?;
            match input {
                _ if signals.forward_pending(None) => return Ok(()),
                Input::Quit => return Ok(()),
                Input::Redraw => screen.draw(&layout)?,
                Input::LookInside(row) => {
                    sampler.look_inside(row)?;
                    due = delay.min(FIRST_DELAY);
                    continue;
                }
                Input::Nothing => {}
            }
            if left.is_zero() {
                break;
            }
        }
    }
    Ok(())
}

pub fn run(options: &Top, host: Host) -> Result<Ending> {
    let events = options.events.of_machine(host)?;
    let labels: Vec<_> = events.iter().map(|event| event.label.clone()).collect();
    let request = Request {
        subject: Subject::Machine,
        mode: options.mode,
        ..Request::new(events)
    };
    let module = host.connect_as_root()?;
    let signals = Signals::catch(Role::None)?;
    let counting = Meter::new(&module, request)?.start()?;
    let sampler = Sampler::start(counting, Workloads::of_host((host.root)()), options.by)?;
    if options.batch || options.json || !io::stdout().is_terminal() {
        print_tables(options, sampler, &labels, signals)?;
    } else {
        draw_tables(options, sampler, &labels, signals)?;
    }
    Ok(Ending::SUCCESS)
}
