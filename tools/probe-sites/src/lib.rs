// SPDX-License-Identifier: GPL-2.0

//! Finding a function, and the instructions on which probes can follow its calls.
//!
//! The kernel's return probe replaces a return address, which breaks whatever reads the stack: C++
//! exceptions, Rust's panics and Go's runtime. So the function's own exits are probed instead.
//!
//! - `programs` says what a command will run, with `script` to split a shell's, and `files` which files those will map.
//! - `search` finds the function in them, with `names` to match it, `binary` and `go` for the symbols, and
//!   `inlined` for the copies that have none.
//! - `code` gives a file's machine code, and says where its functions and their data lie.
//! - `decode` says what one instruction does to the flow of control, for each architecture.
//! - `sites` follows that flow, and chooses the instructions to probe.

#![forbid(unsafe_code)]

mod binary;
pub mod code;
pub mod decode;
mod files;
pub mod go;
mod inlined;
pub mod names;
mod programs;
pub mod script;
mod search;
pub mod sites;

pub use search::{Finder, Scope};
