// SPDX-License-Identifier: GPL-2.0

//! Resolves the events that a user types to the events that the module takes.
//!
//! | Typed on an Alder Lake | Sent to the module |
//! |---|---|
//! | `dTLB-loads:u` | `dTLB-loads:u` |
//! | `uops_issued.any:u` | `cpu_atom/re/+cpu_core/r1ae/u` |
//! | `mem_load_retired.l3_miss` | `cpu_core/r20d1/` |
//! | `cpu_atom/event=0xd1,umask=0x20/` | `cpu_atom/r20d1/` |
//!
//! Only a name that is the same on several kinds of core joins their encodings into one event. A
//! bare code stays one code, which the module refuses if its meaning can differ between kinds.

use super::{
    catalogue::Catalogue,
    encode::{encode, is_term},
    lists::distinct,
    pmus::Pmu,
};
use crate::{
    abi::{event::Event, event_parser::parse_name, refusal::Refusal, terms::TERMS},
    text::quoted,
};
use anyhow::{anyhow, bail, ensure, Result};
use std::fmt;

/// The error for an event that this machine does not know, although one with another CPU may.
#[derive(Debug)]
pub(super) struct Foreign(String);

impl fmt::Display for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Foreign {}

/// Parses `text` as the module does.
fn parse(text: &str) -> Result<Event> {
    Event::parse(text.as_bytes(), TERMS).map_err(|refusal| anyhow!("{refusal}"))
}

impl Catalogue {
    /// The hardware event that is called `name`, in any letter case. It has no spaces, and no modifier but
    /// `u` or `k`.
    pub fn resolve(&self, name: &str) -> Result<Event> {
        parse(&self.translate(&name.to_ascii_lowercase())?)
    }

    /// Rewrites an event in the module's syntax. The modifiers are left for its parser to check.
    fn translate(&self, text: &str) -> Result<String> {
        if !text.contains('/') {
            let (name, modifiers) = text.split_at(text.find(':').unwrap_or(text.len()));
            return match parse_name(name.as_bytes()) {
                Some(_) => Ok(text.into()),
                None => Ok(self.parts_of_alias(&self.pmus.called("cpu"), name, &[])? + modifiers),
            };
        }
        let [head, list, rest] = text.splitn(3, '/').collect::<Vec<_>>()[..] else {
            bail!("the event {} lacks its closing /", quoted(text));
        };
        let parts = self.parts(head, list)?;
        match rest.strip_prefix('+') {
            Some(more) => Ok(format!("{parts}+{}", self.translate(more)?)),
            None => Ok(parts + rest),
        }
    }

    /// Translates `head/list/` to the parts of an event, joined with `+`.
    fn parts(&self, head: &str, list: &str) -> Result<String> {
        let pmus = self.pmus.called(head);
        let Some(first) = pmus.first() else {
            return self.parts_without_pmu(head, list);
        };
        let is_uniform = self.pmus.cores.len() == 1;
        let items = list.split(',').filter(|item| !item.is_empty());
        let (terms, names): (Vec<_>, Vec<_>) =
            items.partition(|item| pmus.iter().any(|pmu| is_term(pmu, item)));
        let kinds = match (&names[..], parse_name(list.as_bytes())) {
            (_, Some(kind)) => vec![kind],
            ([], _) if terms.is_empty() => bail!("{head}// names no event"),
            ([], _) => {
                let kinds = pmus.iter().map(|pmu| encode(pmu, None, &terms));
                distinct(kinds.collect::<Result<Vec<_>>>()?)
            }
            ([name], _) => return self.parts_of_alias(&pmus, name, &terms),
            _ => bail!("{} names more than one event", quoted(list)),
        };
        let is_everywhere = pmus.len() == self.pmus.called("cpu").len();
        match (&kinds[..], pmus.len()) {
            ([kind], 1) if !is_uniform && head != "cpu" => Ok(format!("{}/{kind}/", first.name)),
            ([kind], _) if is_everywhere => Ok(format!("cpu/{kind}/")),
            _ => bail!(
                "{head}/{list}/ can mean a different event on each kind of core; name one, \
                 as in {}/{list}/",
                first.name
            ),
        }
    }

    /// Returns a part for each of `pmus` that has an event called `name`.
    fn parts_of_alias(&self, pmus: &[&Pmu], name: &str, terms: &[&str]) -> Result<String> {
        let mut parts = Vec::new();
        for pmu in pmus {
            if let Some(alias) = self.find(pmu, name) {
                let is_uniform = self.pmus.cores.len() == 1;
                let cores = if is_uniform { "cpu" } else { &pmu.name };
                parts.push(format!("{cores}/{}/", encode(pmu, Some(alias), terms)?));
            }
        }
        ensure!(!parts.is_empty(), self.unknown(name));
        Ok(parts.join("+"))
    }

    /// Translates `head/list/` where perf has no core PMU called `head`.
    fn parts_without_pmu(&self, head: &str, list: &str) -> Result<String> {
        let pmus = &self.pmus;
        ensure!(
            !pmus.others.iter().any(|other| other == head),
            "{head} is not a core PMU, and pmccount counts no other; use perf itself for it"
        );
        // perf also takes an event's name in the place of the PMU's, as in `cycles//u`.
        let is_event = parse_name(head.as_bytes()).is_some()
            || pmus.cores.iter().any(|pmu| self.find(pmu, head).is_some());
        if is_event && head != "cpu" {
            return self.parts("cpu", format!("{head},{list}").trim_end_matches(','));
        }
        // The module has names of its own for the kinds of core that perf doesn't drive.
        let text = format!("{head}/{list}/");
        match parse(&text) {
            Ok(_) => Ok(text),
            Err(_) if head == "cpu" && !list.contains('=') => Err(self.unknown(list)),
            Err(error) if pmus.cores.is_empty() => Err(error),
            Err(_) => {
                let names: Vec<_> = pmus.cores.iter().map(|pmu| &*pmu.name).collect();
                bail!(Foreign(format!(
                    "unknown PMU {}; use {}",
                    quoted(head),
                    names.join(" or ")
                )))
            }
        }
    }

    /// The error for a name that was not found. Vendors join words with dots and underscores, which no
    /// generic name has.
    fn unknown(&self, name: &str) -> anyhow::Error {
        let error = self.why_unknown(name);
        if name.contains(['.', '_']) && !name.contains(' ') {
            return Foreign(error.to_string()).into();
        }
        error
    }

    /// The likeliest reason why `name` was not found.
    fn why_unknown(&self, name: &str) -> anyhow::Error {
        let unknown = Refusal::UnknownEvent(name.as_bytes().into());
        if name.is_empty() || name.contains(' ') {
            return anyhow!(
                "unknown event {}; put one comma between each two events",
                quoted(name)
            );
        }
        let mut cores = self.pmus.cores.iter();
        if let Some(pmu) = cores.find(|pmu| self.find(pmu, name).is_some()) {
            return anyhow!("that kind of core has no {name}; {} has it", pmu.name);
        }
        let vendor = match self.vendor() {
            Ok(vendor) => vendor,
            Err(why) => return anyhow!("{unknown}. Vendors' names come from perf, but {why}"),
        };
        match (
            vendor.iter().find(|alias| alias.name == name),
            self.nearest(name),
        ) {
            (Some(alias), _) => anyhow!(
                "{name} is an event of {}, which is not a core PMU; use perf itself for it",
                alias.pmu
            ),
            (_, Some(near)) => anyhow!("unknown event {}; did you mean {near}?", quoted(name)),
            _ => anyhow!("{unknown}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::pmus::{Alias, Pmus};
    use std::fs;

    /// Some of what perf lists on an Alder Lake.
    fn vendor() -> Result<Vec<Alias>> {
        let aliases = [
            ("cpu_atom", "uops_issued.any", "event=0xe,period=200003"),
            ("cpu_core", "uops_issued.any", "event=0xae,umask=1"),
            ("cpu_core", "l3.miss", "event=0xd1,umask=0x20"),
            ("cpu_atom", "loads.all", "event=0xd0,umask=0x81"),
            ("cpu_core", "loads.all", "event=0xd0,umask=0x81"),
            ("default_core", "old.perf", "event=0x1"),
            ("uncore_imc", "unc_m_clockticks", "event=0x1"),
        ];
        let alias = |(pmu, name, terms): (&str, &str, &str)| Alias {
            pmu: pmu.into(),
            name: name.into(),
            terms: terms.into(),
            ..Alias::default()
        };
        Ok(aliases.map(alias).into())
    }

    /// Makes a catalogue from a sysfs that has these core PMUs, each with these CPUs.
    fn catalogue(pmus: &[(&str, &str)], vendor: fn() -> Result<Vec<Alias>>) -> Catalogue {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("msr")).unwrap();
        for (name, cpus) in pmus {
            for (file, text) in [
                ("cpus", *cpus),
                ("format/event", "config:0-7"),
                ("format/umask", "config:8-15"),
                ("format/inv", "config:23"),
                ("format/ldlat", "config1:0-15"),
                ("format/acr_mask", "config2:0-63"),
                ("events/mem-loads", "event=0xcd,umask=0x1,ldlat=3\0\0"),
                ("events/slots", "event=0x00,umask=0x4"),
                ("events/topdown-retiring", "event=0x00,umask=0x80"),
                ("events/total-slots", "event=0x3c"),
                ("events/total-slots.scale", "4"),
            ] {
                let path = root.path().join(name).join(file);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, format!("{text}\n")).unwrap();
            }
        }
        Catalogue::new(Pmus::read_from(root.path()), vendor)
    }

    const HYBRID: &[(&str, &str)] = &[("cpu_atom", "1"), ("cpu_core", "0")];

    fn check(catalogue: &Catalogue, cases: &[(&str, &str)]) {
        for (typed, expected) in cases {
            match catalogue.resolve(typed) {
                Ok(found) => assert_eq!(found.to_string(), *expected, "{typed}"),
                Err(error) => assert!(
                    expected.contains(' ') && error.to_string().contains(expected),
                    "{typed}: {error}"
                ),
            }
        }
    }

    #[test]
    fn only_a_name_joins_the_encodings_of_two_kinds() {
        check(
            &catalogue(HYBRID, vendor),
            &[
                ("UOPS_ISSUED.ANY:u", "cpu_atom/re/+cpu_core/r1ae/u"),
                (
                    "uops_issued.any/inv/k",
                    "cpu_atom/r80000e/+cpu_core/r8001ae/k",
                ),
                ("cpu_atom/uops_issued.any/", "cpu_atom/re/"),
                ("l3.miss", "cpu_core/r20d1/"),
                ("loads.all", "cpu_atom/r81d0/+cpu_core/r81d0/"),
                ("cpu/r81d0/", "r81d0"),
                ("cpu_core/cycles/", "cpu_core/cycles/"),
                ("cycles//u", "cycles:u"),
                ("cpu/event=1,period=9/", "r1"),
                ("cpu/event=1,period=\x1b/", "is not a number"),
                (
                    "cpu_core/l3.miss/+cpu_atom/event=1/",
                    "cpu_atom/r1/+cpu_core/r20d1/",
                ),
                ("cpu_atom/l3.miss/", "cpu_core has it"),
                ("old.perf", "an event of default_core"),
            ],
        );
        let numbered = [("armv8_pmuv3_0", "0"), ("armv8_pmuv3_1", "1")];
        check(
            &catalogue(&numbered, vendor),
            &[
                ("armv8_pmuv3/event=0xc2/", "rc2"),
                ("armv8_pmuv3_1/event=0xc2/", "armv8_pmuv3_1/rc2/"),
            ],
        );
        check(
            &catalogue(&[("cpu_atom", ""), ("cpu_core", "0")], vendor),
            &[
                ("uops_issued.any", "cpu_core/r1ae/"),
                ("ref-cycles", "ref-cycles"),
            ],
        );
    }

    #[test]
    fn perf_is_not_run_for_a_name_that_is_known_without_it() {
        check(
            &catalogue(&[("armv8_pmuv3_0", "0")], || panic!("perf was run")),
            &[
                ("mem-loads:u", "cpu/config=0x1cd,config1=0x3/u"),
                ("cpu/mem-loads,ldlat=4/", "cpu/config=0x1cd,config1=0x7/"),
                ("armv8_pmuv3/event=0x11/", "r11"),
                ("l1d-load-miss", "L1-dcache-load-misses"),
            ],
        );
        check(
            &catalogue(&[], || panic!("perf was run")),
            &[
                ("midr_410fd030/event=0xc2/", "midr_410fd030/rc2/"),
                ("ref-cycles", "ref-cycles"),
                ("l1d_cache", "perf has no driver"),
            ],
        );
    }

    #[test]
    fn each_mistake_is_named() {
        check(
            &catalogue(HYBRID, vendor),
            &[
                ("uops_issued_any", "did you mean uops_issued.any?"),
                ("unc_m_clockticks", "an event of uncore_imc"),
                ("msr/tsc/", "msr is not a core PMU"),
                ("cpu_atm/l3.miss/", "use cpu_atom or cpu_core"),
                ("cpu_atom/evnt=1/", "no term 'evnt'; use acr_mask, event"),
                ("cpu_atom/event=256/", "fits its field"),
                ("cpu_atom/event=1,event=2/", "give it once"),
                ("cpu_atom/event/", "needs a value"),
                ("cpu_atom/event=1", "closing /"),
                ("cpu_atom//", "names no event"),
                ("cpu_core/l3.miss,loads.all/", "more than one event"),
                ("cpu_core/event=1,acr_mask=1/", "sets config2"),
                ("total-slots", "by 4"),
                ("topdown-retiring", "is perf's to count"),
                ("l3.miss:p", "unknown event modifier"),
                ("inv", "unknown event"),
                ("", "unknown event"),
            ],
        );
    }
}
