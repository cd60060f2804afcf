// SPDX-License-Identifier: GPL-2.0

//! The module's interface to user space: events, commands, refusals and the formats of results.
//!
//! This folder uses no kernel API, so the `pmccount` command and the host tests compile it too.
//!
//! Imports run one way. A refusal can mention an event, a mode or a target's name, so the files
//! that define those types (`event`, `mode` and `name`) don't parse them. The parsers, which
//! return refusals, are in `event_parser`, `mode_choice` and `command`.

#![forbid(unsafe_code)]

pub(crate) mod code;
pub(crate) mod columns;
pub(crate) mod command;
pub(crate) mod core_name;
pub(crate) mod encoding;
pub(crate) mod event;
pub(crate) mod event_parser;
pub(crate) mod flaw;
pub(crate) mod limits;
pub(crate) mod mode;
pub(crate) mod mode_choice;
pub(crate) mod name;
pub(crate) mod record;
pub(crate) mod refusal;
pub(crate) mod register;
pub(crate) mod report;
pub(crate) mod site;
pub(crate) mod syntax;
pub(crate) mod table_writer;
pub(crate) mod tables;
pub(crate) mod tally;
pub(crate) mod terms;
pub(crate) mod text;
pub(crate) mod usage;
