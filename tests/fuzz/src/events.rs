// SPDX-License-Identifier: GPL-2.0

//! Fuzzes the command's reading of `-e`, for a machine with two kinds of core.

#![no_main]

use pmccount_client::{
    abi::{event::Event, terms::TERMS},
    events::{Alias, Catalogue, Pmu, Pmus, Source, Term},
};

/// Takes the place of `perf list`.
fn vendor_aliases() -> anyhow::Result<Vec<Alias>> {
    let alias = |pmu: &str, name: &str, terms: &str| Alias {
        pmu: pmu.into(),
        name: name.into(),
        terms: terms.into(),
        ..Alias::default()
    };
    Ok(vec![
        alias("cpu_atom", "uops.any", "event=0xe,period=200003"),
        alias("cpu_core", "uops.any", "event=0xae,umask=1"),
        alias("cpu_core", "l3.miss", "event=0x2a,offcore_rsp=0x10001"),
    ])
}

fn catalogue() -> Catalogue {
    let terms = [
        ("event", 0, 0xff),
        ("umask", 0, 0xff00),
        ("edge", 0, 1 << 18),
        ("offcore_rsp", 1, u64::MAX),
    ];
    let term = |(name, field, bits): (&str, usize, u64)| Term {
        name: name.into(),
        field,
        bits,
    };
    let pmu = |name: &str| Pmu {
        name: name.into(),
        has_cpus: true,
        terms: terms.map(term).into(),
        aliases: Vec::new(),
    };
    let cores = vec![pmu("cpu_atom"), pmu("cpu_core")];
    let pmus = Pmus::new(cores, vec!["software".into(), "uncore_imc_0".into()]);
    Catalogue::new(pmus, vendor_aliases)
}

fn check(typed: &str) {
    let assert_is_text = |text: &str| assert!(!text.contains(char::is_control), "{text:?}");
    match catalogue().select(&[typed], None) {
        Err(error) => assert_is_text(&error.0),
        Ok(selected) => {
            for each in selected {
                assert_is_text(&each.label);
                assert_is_text(&each.typed);
                // The module has to take the event's name for the same event.
                if let Source::Hardware(event) = each.source {
                    assert_eq!(Event::parse(event.to_string().as_bytes(), TERMS), Ok(event));
                }
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(&String::from_utf8_lossy(input)));
