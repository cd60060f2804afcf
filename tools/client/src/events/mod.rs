// SPDX-License-Identifier: GPL-2.0

//! Events, in perf's syntax for `-e`.
//!
//! ```
//! use pmccount_client::events::{self, Software, Source};
//!
//! let list = events::select("cpu-cycles:u, cpu/event=0xc0,name=retired/, task-clock").unwrap();
//! assert_eq!(list[0].label, "cpu-cycles:u");
//! assert_eq!(list[0].hardware().unwrap().to_string(), "cycles:u");
//! assert_eq!(list[1].label, "retired");
//! assert_eq!(list[2].source, Source::Software(Software::Clock));
//! ```

// `selection` takes out the groups, names, modifiers and software events. The module takes only generic names
// and encodings, so `resolver` turns every other name into one of those. It looks names up in a `catalogue`,
// which `pmus` fills from sysfs and `vendor` from perf, and `encode` turns their terms into a raw code.
mod catalogue;
mod encode;
mod lists;
mod pmus;
mod ratio;
mod resolver;
mod selection;
mod software;
mod vendor;

pub use catalogue::Catalogue;
pub use lists::{distinct, named, only};
pub use pmus::{Alias, Pmu, Pmus, Term};
pub use ratio::Ratio;
pub use selection::{select, BadEvent, Selected, Source, Unknown};
pub use software::{Software, SOFTWARE_NAMES};
