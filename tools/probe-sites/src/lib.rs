// SPDX-License-Identifier: GPL-2.0

//! Finding a function, and the instructions on which probes can follow its calls.
//!
//! The kernel's return probe replaces a return address, which breaks whatever reads the stack: C++
//! exceptions, Rust's panics and Go's runtime. So the function's own exits are probed instead.
//!
//! - `files` lists the files that may hold the function, and `symbol` finds it by name.
//! - `code` gives a file's machine code, and says where its functions and their data lie.
//! - `decode` says what one instruction does to the flow of control, for each architecture.
//! - `sites` follows that flow, and chooses the instructions to probe.

#![forbid(unsafe_code)]

pub mod code;
pub mod decode;
mod files;
pub mod sites;
mod symbol;

pub use files::{files_of_process, files_of_program};
pub use symbol::find_all;
