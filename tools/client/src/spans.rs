// SPDX-License-Identifier: GPL-2.0

//! The calls of functions, and the regions that a program marks. Each of those is a *span*.

use crate::{abi::site::Site, process::Launch, span_name::SpanOf};
use anyhow::Result;
use std::{
    fs::{File, Metadata},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::Arc,
};

/// What tells a file from every other, and from itself before a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub(crate) identity: [u64; 2],
    size: u64,
    changed: [i64; 2],
}

impl Stamp {
    /// That of a file as it is now.
    pub fn of(file: &Metadata) -> Self {
        Self {
            identity: [file.dev(), file.ino()],
            size: file.size(),
            changed: [file.ctime(), file.ctime_nsec()],
        }
    }
}

/// The copies of a function that are in one program or library.
#[derive(Debug)]
pub struct Place {
    /// The file's real path.
    pub path: PathBuf,
    /// The file.
    pub file: File,
    /// Its stamp from before it was read.
    pub stamp: Stamp,
    /// The instructions to probe, with the entries last.
    pub sites: Vec<Site>,
}

/// A function whose calls are to be counted.
#[derive(Debug, Default)]
pub struct Function {
    /// The name that it is reported under.
    pub name: String,
    /// Where it is.
    pub places: Vec<Place>,
    /// Whether some of its code is also inside its callers.
    pub is_inlined: bool,
    /// Whether Go's runtime may move its calls to another stack or thread.
    pub is_go: bool,
}

/// What finds a job's functions. The crate `pmccount-probe-sites` has one that goes by their names.
pub trait FindFunctions {
    /// Finds the functions that `launch` would call if it were started now. This is asked before each run.
    fn find(&mut self, launch: &Launch) -> Result<Arc<[Function]>>;
}

/// One event's counts in the calls of a function, or in a region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallCounts {
    /// The sum over all calls.
    pub total: u64,
    /// The least of any one call, if there has been one.
    pub min: Option<u64>,
    /// The most.
    pub max: Option<u64>,
    /// What a function's probes add to each call in the kernel, if that has been measured.
    pub probes: Option<u64>,
}

/// The figures of one function or region.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// Which it is.
    pub of: SpanOf,
    /// The real paths of the files that a function is in.
    pub files: Vec<PathBuf>,
    /// How many calls have ended, and are in the counts.
    pub calls: u64,
    /// The numbers of other calls, under the module's names for them. A function has `open`, `abandoned`,
    /// `skipped` and `cut-short`, and a region `unended` and `unbegun`.
    pub irregular: Vec<(&'static str, u64)>,
    /// The counts for each column. A software event has none, and nor has any event after a flaw.
    pub counts: Vec<Option<CallCounts>>,
}
