// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers that the `kernel` crate lacks. Raw bindings appear in this folder alone.

#![allow(unsafe_code)]

mod bindings;
pub(crate) mod clock;
pub(crate) mod control;
pub(crate) mod cpu;
pub(crate) mod debugfs;
pub(crate) mod deferred;
#[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
pub(crate) mod device_tree;
pub(crate) mod exports;
pub(crate) mod hotplug;
pub(crate) mod interrupt;
#[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
pub(crate) mod irq;
pub(crate) mod irq_work;
pub(crate) mod log;
#[cfg(CONFIG_X86)]
pub(crate) mod nmi;
pub(crate) mod nohz;
pub(crate) mod parameters;
pub(crate) mod perf;
pub(crate) mod poller;
pub(crate) mod power;
pub(crate) mod release;
#[cfg(CONFIG_X86)]
pub(crate) mod reservation;
pub(crate) mod stream;
pub(crate) mod task;
pub(crate) mod text;
pub(crate) mod tracepoint;
pub(crate) mod uprobe;

use crate::abi::refusal::Refusal;
use kernel::{alloc::AllocError, prelude::*};
use release::this_module;

impl From<AllocError> for Refusal {
    fn from(_: AllocError) -> Self {
        Self::NoMemory
    }
}

impl From<core::convert::Infallible> for Refusal {
    fn from(never: core::convert::Infallible) -> Self {
        match never {}
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::from_errno(-(refusal.errno() as c_int))
    }
}

/// Turns the error of a kernel call into `refusal` of its errno, unless memory has run out.
pub(crate) fn refused_as(refusal: impl Fn(i32) -> Refusal) -> impl Fn(Error) -> Refusal {
    move |error| match error == ENOMEM {
        true => Refusal::NoMemory,
        false => refusal(error.to_errno()),
    }
}

/// The same, for a call that was to do `what` and has no refusal of its own.
pub(crate) fn failed_to(what: &'static str) -> impl Fn(Error) -> Refusal {
    refused_as(move |errno| Refusal::Kernel(what, errno))
}
