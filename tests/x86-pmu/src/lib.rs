// SPDX-License-Identifier: GPL-2.0

//! An emulated x86 performance monitoring unit, as a QEMU TCG plugin. See `docs/internals/x86-pmu.md`.
//!
//! [`pmu`] is the register model and knows nothing of QEMU. [`vcpu`] joins it to a running CPU,
//! [`plugin`] instruments the guest's code, and [`qemu`] holds everything that is unsafe.

mod apic;
mod decode;
mod frame;
mod meter;
mod plugin;
mod pmu;
#[allow(unsafe_code)]
mod qemu;
mod vcpu;
