// SPDX-License-Identifier: GPL-2.0

//! `count EVENTS COMMAND...`: counts a command, and prints each count and each caveat.

use anyhow::{Context, Result};
use pmccount_client::{events, Job, Meter, Module, Request};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let list = arguments
        .next()
        .context("give a list of events, and a command")?;
    let mut meter = Meter::new(&Module::open()?, Request::new(events::select(&list)?))?;
    let result = meter.measure(Job::new(arguments))?.result;
    for (column, count) in result.columns.iter().zip(result.totals()?) {
        println!("{} {count}", column.event);
    }
    for caveat in &result.caveats {
        println!("{} {caveat}", caveat.code);
    }
    Ok(())
}
