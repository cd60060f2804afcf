// SPDX-License-Identifier: GPL-2.0

//! The module's interface to user space: events, commands, refusals and the formats of results.
//!
//! This folder uses no kernel API, so the `pmccount` command and the host tests compile it too.
//!
//! Imports run one way. A refusal can mention an event, a mode or a target's name, so the files
//! that define those types (`event`, `mode` and `name`) don't parse them. The parsers, which
//! return refusals, are in `event_parser`, `mode_choice` and `command`.

#![forbid(unsafe_code)]
// In user space this folder is the crate `pmccount-abi`, so its items are `pub`.
#![allow(unreachable_pub)]

pub mod code;
pub mod columns;
pub mod command;
pub mod core_name;
pub mod encoding;
pub mod event;
pub mod event_parser;
pub mod flaw;
pub mod limits;
pub mod mode;
pub mod mode_choice;
pub mod name;
pub mod record;
pub mod refusal;
pub mod register;
pub mod report;
pub mod site;
pub mod syntax;
pub mod table_writer;
pub mod tables;
pub mod tally;
pub mod terms;
pub mod text;
pub mod usage;
