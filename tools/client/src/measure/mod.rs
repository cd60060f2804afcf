// SPDX-License-Identifier: GPL-2.0

//! From a request to a measurement.
//!
//! - `request` says what to count, with `cgroups` to name those.
//! - `plan` finds out which events fit the counters, and in which pass.
//! - `meter` adds the targets for a pass, and `counting` reads them. It has `rows`, `cgroup_tree`,
//!   `cgroup_rows`, `span_rows` and `cpu_time` for the parts of a measurement, and `caveats` for what they lack.
//! - `job` says how to run a command, and `run` follows it to its end, with `control` for a program that
//!   turns counting on and off.

mod caveats;
mod cgroup_rows;
mod cgroup_tree;
mod cgroups;
mod control;
mod counting;
mod cpu_time;
mod job;
mod meter;
mod plan;
mod request;
mod rows;
mod run;
mod span_rows;

pub use cgroups::{Cgroup, Hierarchy};
pub use control::Control;
pub use counting::{Counting, Glance};
pub use job::{Delay, Job, Progress};
pub use meter::Meter;
pub use request::{Request, Split, Subject};
