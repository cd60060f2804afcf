// SPDX-License-Identifier: GPL-2.0

//! What the module and its users agree on: events, commands, refusals and the formats of results.
//!
//! This folder uses no kernel API. The `pmccount` command and the host tests compile it too.

#![forbid(unsafe_code)]

mod code;
mod event_parser;
mod name;
mod pmu_mode;

pub(crate) mod columns;
pub(crate) mod command;
pub(crate) mod event;
pub(crate) mod flaw;
pub(crate) mod limits;
pub(crate) mod mode;
pub(crate) mod record;
pub(crate) mod refusal;
pub(crate) mod register;
pub(crate) mod report;
pub(crate) mod syntax;
pub(crate) mod tally;
pub(crate) mod terms;
pub(crate) mod text;
