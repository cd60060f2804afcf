// SPDX-License-Identifier: GPL-2.0

//! Looks up the aliases of events, in sysfs first and then in perf's tables.

use super::{
    pmus::{Alias, Pmu, Pmus},
    vendor,
};
use anyhow::{anyhow, Result};
use std::cell::LazyCell;

type VendorAliases = Result<Vec<Alias>>;

/// The least similarity, from 0 to 1, at which a name is offered for a misspelt one.
const NEAR: f64 = 0.75;

/// The names that this machine has for events, other than the generic ones.
pub struct Catalogue {
    /// What sysfs says.
    pub pmus: Pmus,
    /// perf is run the first time that this is used.
    vendor: LazyCell<VendorAliases, fn() -> VendorAliases>,
}

impl Catalogue {
    /// The catalogue of this machine.
    pub fn read() -> Self {
        Self::new(Pmus::read(), vendor::aliases)
    }

    /// The catalogue of a machine with `pmus`. `list_vendors` is called only for a name that they lack.
    pub fn new(pmus: Pmus, list_vendors: fn() -> VendorAliases) -> Self {
        let vendor = LazyCell::new(list_vendors);
        Self { pmus, vendor }
    }

    /// Returns every alias that perf lists, for core PMUs and others.
    pub fn vendor(&self) -> Result<&[Alias]> {
        if self.pmus.cores.is_empty() {
            return Err(anyhow!("perf has no driver for this CPU"));
        }
        self.vendor.as_deref().map_err(|error| anyhow!("{error:#}"))
    }

    /// Returns the aliases of `pmu`, with those from sysfs first.
    pub fn aliases<'a>(&'a self, pmu: &'a Pmu) -> impl Iterator<Item = &'a Alias> {
        // An older perf calls a core PMU `default_core`, which on a hybrid could be any of them.
        let is_own = move |alias: &&Alias| {
            alias.pmu == pmu.name || alias.pmu == "default_core" && self.pmus.cores.len() == 1
        };
        let vendor = std::iter::once_with(|| self.vendor().unwrap_or_default());
        pmu.aliases.iter().chain(vendor.flatten().filter(is_own))
    }

    /// Returns the alias of `pmu` that is called `name`, in any letter case.
    pub fn find<'a>(&'a self, pmu: &'a Pmu, name: &str) -> Option<&'a Alias> {
        self.aliases(pmu)
            .find(|alias| alias.name.eq_ignore_ascii_case(name))
    }

    /// Returns the alias that `name` is most likely a misspelling of.
    pub fn nearest(&self, name: &str) -> Option<&str> {
        let name = name.to_ascii_lowercase();
        let aliases = self.pmus.cores.iter().flat_map(|pmu| self.aliases(pmu));
        let similarity = |other| strsim::normalized_damerau_levenshtein(&name, other);
        aliases
            .map(|alias| (similarity(&alias.name), &*alias.name))
            .filter(|&(similarity, _)| similarity >= NEAR)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, name)| name)
    }
}
