// SPDX-License-Identifier: GPL-2.0

//! The command's side of the kernel module's interface, which is `/dev/pmccount` alone.
//!
//! Every target and log is created with `owned=1`. The module removes them when the control
//! descriptor is closed, so nothing is left behind even if this process is killed.

mod connection;
pub mod files;
mod load;
pub mod log;
mod refused;
mod target;

pub use connection::Module;
pub use refused::Refused;
pub use target::{Mode, Scope, Settings, Target};
