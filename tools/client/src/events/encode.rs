// SPDX-License-Identifier: GPL-2.0

//! Turns terms such as `event=0xe,umask=1` into a raw event, by one PMU's format.

use super::pmus::{Alias, Pmu};
use crate::{
    abi::{
        encoding::Kind,
        event_parser::{deposit_bits, parse_name},
        refusal::Refusal,
        syntax,
    },
    text::quoted,
};
use anyhow::{anyhow, bail, ensure, Result};

/// The fields of `perf_event_attr` that the module takes.
const FIELDS: [&str; 2] = ["config", "config1"];

/// Whether `item` is a term of `pmu`, or a raw code. Anything else is the name of an event.
pub fn is_term(pmu: &Pmu, item: &str) -> bool {
    item.contains('=')
        || matches!(parse_name(item.as_bytes()), Some(Kind::Raw(_)))
        || pmu.terms.iter().any(|term| term.name == item)
}

/// Returns the field that `item` sets, the mask of its bits there, and the value of those bits.
fn place(pmu: &Pmu, item: &str) -> Result<(usize, u64, u64)> {
    if let Some(Kind::Raw(code)) = parse_name(item.as_bytes()) {
        return Ok((0, code.config(), code.config()));
    }
    let (name, value) = item.split_once('=').unwrap_or((item, "1"));
    let whole_field = FIELDS.iter().position(|&field| field == name);
    let bad_value = || anyhow!("{}", Refusal::BadTermValue(item.as_bytes().into()));
    let number = syntax::number(value.as_bytes(), 10);
    let (field, bits) = match (pmu.terms.iter().find(|term| term.name == name), whole_field) {
        (Some(term), _) => (term.field, term.bits),
        (None, Some(field)) => (field, u64::MAX),
        // A sampling period makes no difference to a count.
        (None, None) if name == "period" => return number.map(|_| (0, 0, 0)).ok_or_else(bad_value),
        (None, None) => {
            let names = pmu.terms.iter().map(|term| &*term.name).chain(FIELDS);
            let names = names.collect::<Vec<_>>().join(", ");
            bail!("{} has no term {}; use {names}", pmu.name, quoted(name))
        }
    };
    ensure!(
        item.contains('=') || bits.count_ones() == 1,
        "the term {name} needs a value, as in {name}=1"
    );
    let value = number.and_then(|value| deposit_bits(value, bits));
    let value = value.ok_or_else(bad_value)?;
    ensure!(
        field < FIELDS.len() || value == 0,
        "the term {name} sets config{field}, and pmccount takes only config and config1"
    );
    Ok((field, bits, value))
}

/// Returns `config` and `config1` for `items`, which may not set a bit twice.
fn fields<'a>(pmu: &Pmu, items: impl Iterator<Item = &'a str>) -> Result<[u64; 2]> {
    let (mut values, mut used) = ([0; 2], [0; 2]);
    for item in items {
        let (field @ (0 | 1), bits, value) = place(pmu, item)? else {
            continue;
        };
        if used[field] & bits != 0 {
            bail!("{}", Refusal::Repeated(item.as_bytes().into()));
        }
        used[field] |= bits;
        values[field] |= value;
    }
    Ok(values)
}

/// Encodes `alias` with the further terms `items`. As in perf, the terms add bits to the alias's,
/// and clear none.
pub fn encode(pmu: &Pmu, alias: Option<&Alias>, items: &[&str]) -> Result<Kind> {
    let base = fields(pmu, alias.iter().flat_map(|alias| alias.terms.split(',')))?;
    let added = fields(pmu, items.iter().copied())?;
    let kind = Kind::raw_with(base[0] | added[0], base[1] | added[1]);
    // These are fields of Intel's PERF_METRICS, which perf reads with the event `slots` as their leader.
    let is_metric = (base[0] | added[0]) & !0xf00 == 0x8000;
    ensure!(
        !(is_metric && pmu.aliases.iter().any(|alias| alias.name == "slots")),
        "{} is a top-down metric, which is perf's to count; use perf stat for it",
        alias.map_or(kind.to_string(), |alias| alias.name.clone())
    );
    match alias.and_then(|alias| Some((&alias.name, alias.scale?))) {
        Some((name, scale)) => bail!(
            "perf multiplies the count of {name} by {scale}, and pmccount scales no count; \
             count {}/{kind}/ instead",
            pmu.name
        ),
        None => Ok(kind),
    }
}
