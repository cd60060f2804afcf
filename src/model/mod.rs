// SPDX-License-Identifier: GPL-2.0

//! Everything that needs no kernel: arithmetic, syntax, register encodings and report formats.
//!
//! This folder is also built on the host, for its tests.

#![forbid(unsafe_code)]

#[cfg(any(target_arch = "x86_64", test))]
pub(crate) mod amd;
#[cfg(any(target_arch = "aarch64", target_arch = "arm", test))]
pub(crate) mod arm;
pub(crate) mod calls;
pub(crate) mod carry;
pub(crate) mod command;
pub(crate) mod event;
pub(crate) mod flaw;
#[cfg(any(target_arch = "x86_64", test))]
pub(crate) mod intel;
pub(crate) mod limits;
pub(crate) mod mode;
pub(crate) mod pool;
pub(crate) mod record;
pub(crate) mod refusal;
pub(crate) mod register;
pub(crate) mod report;
pub(crate) mod ring;
pub(crate) mod stragglers;
pub(crate) mod syntax;
pub(crate) mod tally;
pub(crate) mod text;
pub(crate) mod throttle;
pub(crate) mod wide;
#[cfg(any(target_arch = "x86_64", test))]
pub(crate) mod x86;
