// SPDX-License-Identifier: GPL-2.0

//! Counts hardware events exactly, through the pmccount kernel module.
//!
//! A [`Request`] says what to count, and a [`Meter`] turns it into a [`Measurement`]. A count that may be
//! wrong is [`Missing`], and one that is right but partial has a [`Caveat`]. Nothing here prints.
//!
//! ```
//! use pmccount_client::{events, Job, Meter, Module, Request};
//!
//! # fn main() -> anyhow::Result<()> {
//! # let module = Module::with_device(pmccount_client::fake::Fake::default())?;
//! # #[cfg(any())]
//! let module = Module::open()?;
//! let request = Request::new(events::select("instructions:u,task-clock")?);
//! let run = Meter::new(&module, request)?.measure(Job::new(["sh", "-c", "exit 0"]))?;
//!
//! let instructions = run.result.totals()?[0];
//! println!("{instructions} instructions");
//! for caveat in &run.result.caveats {
//!     println!("{}: {caveat}", caveat.code);
//! }
//! # assert_eq!(instructions, 1000);
//! # Ok(())
//! # }
//! ```
//!
//! [`Meter::start`] counts without running a command. The module is reached through `/dev/pmccount` alone,
//! behind the trait [`Device`], and [`fake::Fake`] stands in for it in tests.
//!
//! Errors are `anyhow`'s. [`Cause::of`] tells why the module has refused something, and
//! [`events::BadEvent`] and [`process::CannotRun`] can be had by downcasting.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod caveat;
pub mod events;
pub mod fake;
mod measure;
mod measurement;
mod module;
pub mod process;
pub mod real_perf;
mod span_name;
mod spans;
pub mod text;
pub mod topology;
pub mod workloads;

pub use caveat::{About, Caveat, CaveatCode};
pub use measure::{
    Cgroup, Control, Counting, Delay, Glance, Hierarchy, Job, Meter, Progress, Request, Split,
    Subject,
};
pub use measurement::{CgroupGain, Column, Count, CpuTime, Measurement, Missing, Owner, Row};
pub use module::{log, Cause, CoreKind, Device, Mode, Module, ReadTime, Refused};
pub use pmccount_abi as abi;
pub use span_name::SpanOf;
pub use spans::{CallCounts, FindFunctions, Function, Place, Span, Stamp};
