// SPDX-License-Identifier: GPL-2.0

//! The module's interface, which is `/dev/pmccount` alone.
//!
//! Every target and log is created with `owned=1`. The module removes them when the control
//! descriptor is closed, so nothing is left behind even if this process is killed.

mod connection;
mod device;
pub mod log;
mod records;
mod refused;
mod target;

pub use connection::{CoreKind, Module, ReadTime};
pub use device::Device;
pub(crate) use records::{Headings, Record};
pub use refused::{Cause, Refused};
pub use target::Mode;
pub(crate) use target::{Scope, Settings, Target};
