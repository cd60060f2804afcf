// SPDX-License-Identifier: GPL-2.0

//! Events: the names that users give them, and the ratios that are printed beside their counts.
//!
//! The module takes generic names and encodings. [`Resolver`] turns every other name into one of
//! those. It looks names up in a [`Catalogue`], which `pmus` fills from sysfs and `vendor` from perf,
//! and `encode` turns the terms that they stand for into a raw code. For `stat`, a
//! [`Selector`] first takes out the groups, names, modifiers and software events.

mod catalogue;
mod encode;
mod labelled;
mod lists;
mod pmus;
mod ratio;
mod resolver;
mod selection;
mod software;
mod vendor;

pub use catalogue::Catalogue;
pub use labelled::{unlabelled, Labelled};
pub use lists::{distinct, format_list, named, only};
pub use pmus::{Alias, Pmu, Pmus, Term};
pub use ratio::{Formula, Ratio};
pub use resolver::{BadEvent, Resolver, CANONICAL_TERMS};
pub use selection::{Selected, Selector, Source};
pub use software::{Software, SOFTWARE_NAMES};

pub use lists::parse;
