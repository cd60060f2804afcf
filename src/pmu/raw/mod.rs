// SPDX-License-Identifier: GPL-2.0

//! Raw mode: pmccount programs the counters, and handles their overflows itself.

mod cpu;
mod driver;
mod late_nmi;
mod placement;
mod throttle;

pub(super) use driver::RawDriver;
