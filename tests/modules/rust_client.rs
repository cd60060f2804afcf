// SPDX-License-Identifier: GPL-2.0

//! Calls everything in `pmccount.rs` as it loads, and logs each outcome.

#[path = "../../include/pmccount.rs"]
mod pmccount;

use kernel::prelude::*;
use pmccount::{Counts, Set};

module! {
    type: RustClient,
    name: "rust_client",
    description: "Calls pmccount's Rust API, for its tests",
    license: "GPL",
}

/// A task that is loading this module stays in kernel mode, so only its second count grows.
const EVENTS: &CStr = kernel::c_str!("instructions:u,instructions:k");

/// Logs, for each event, whether its count has grown from `before` to `after`.
fn log_growth(name: &str, before: &[u64], after: &Counts) {
    let grew = |index: usize| after[index] > before[index];
    pr_info!("{name} size {} grew {} {}\n", after.len(), grew(0), grew(1));
}

fn log_error<T>(name: &str, outcome: Result<T>) {
    let errno = outcome.err().map_or(0, |error| -error.to_errno());
    pr_info!("{name} error {errno}\n");
}

struct RustClient;

impl kernel::Module for RustClient {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let (cpus, tasks) = (Set::for_cpus(EVENTS)?, Set::for_tasks(EVENTS)?);
        log_growth("read_task", &tasks.read_task()?, &tasks.read_task()?);
        let (size, counts) = tasks.measure(|| cpus.read_cpu().map(|counts| counts.len()))?;
        log_growth("measure", &[0, 0], &counts);
        pr_info!("read_cpu size {}\n", size?);
        log_error("read_task_without_flag", cpus.read_task());
        log_error("unknown_event", Set::for_cpus(kernel::c_str!("cycels")));
        Ok(Self)
    }
}
