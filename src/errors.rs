// SPDX-License-Identifier: GPL-2.0

//! Conversions between the kernel's errors and pmccount's refusals.
//!
//! The wrappers in `os` return plain kernel errors. Their callers know what was being attempted,
//! and use these helpers to say so in a [`Refusal`].

use crate::{
    abi::{limits::Resource, refusal::Refusal},
    os::{log, quota::Shortage, tracepoint::ProbeError},
};
use kernel::{alloc::AllocError, prelude::*};

impl From<AllocError> for Refusal {
    fn from(_: AllocError) -> Self {
        Self::NoMemory
    }
}

impl From<Shortage> for Refusal {
    fn from(shortage: Shortage) -> Self {
        match shortage {
            Shortage::OverQuota(Resource::Threads, limit) => {
                Self::UserLimit("threads", limit as u32)
            }
            Shortage::OverQuota(resource, limit) => {
                Self::UserMemory(resource.name(), limit as u32 >> 20)
            }
            Shortage::NoMemory => Self::NoMemory,
        }
    }
}

impl From<core::convert::Infallible> for Refusal {
    fn from(never: core::convert::Infallible) -> Self {
        match never {}
    }
}

impl From<ProbeError> for Refusal {
    fn from(error: ProbeError) -> Self {
        match error {
            ProbeError::NoSuchTracepoint(name) => Self::NoTracepoint(name),
            ProbeError::NotRegistered(error) => failed_to("attach a probe")(error),
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::from_errno(-(refusal.errno() as c_int))
    }
}

/// For `map_err`: turns `ENOMEM` into [`Refusal::NoMemory`], and passes any other errno to
/// `refusal`.
pub(crate) fn refused_as(refusal: impl Fn(i32) -> Refusal) -> impl Fn(Error) -> Refusal {
    move |error| {
        if error == ENOMEM {
            Refusal::NoMemory
        } else {
            refusal(error.to_errno())
        }
    }
}

/// For `map_err` after a kernel call that has no refusal of its own. `what` completes the sentence
/// "the kernel would not ...".
pub(crate) fn failed_to(what: &'static str) -> impl Fn(Error) -> Refusal {
    refused_as(move |errno| Refusal::Kernel(what, errno))
}

/// Writes a refusal to the kernel log, subject to the rate limit.
pub(crate) fn log_refusal(refusal: &Refusal) {
    if log::is_allowed() {
        log::error(format_args!("{refusal}"));
    }
}
