// SPDX-License-Identifier: GPL-2.0

//! Fuzzes what the command reads from other people's names and files: a cgroup's path, a symbol, a shell's
//! script, and Go's table of functions.

#![no_main]

use pmccount_client::workloads::Workloads;
use pmccount_probe_sites::{go, names, script};

fn check_cgroup(below_root: &[u8]) {
    let (path, workloads) = ([b"/", below_root].concat(), Workloads::of_host("/nowhere"));
    let workload = workloads.at(&path);
    assert!(path.starts_with(&workload.cgroup));
    // Otherwise two workloads could overlap.
    assert_eq!(workloads.at(&workload.cgroup), workload);
    workload.with_name_for_id(&path);
}

fn check_symbol(text: &str) {
    let (typed, symbol) = text.split_once('\n').unwrap_or((text, text));
    names::Wanted::new(typed).matches(symbol);
    names::near_miss(symbol, typed);
    names::overload(symbol);
    assert!(symbol.starts_with(names::split_version(symbol).0));
}

fn check(input: &[u8]) {
    check_cgroup(input);
    check_symbol(&String::from_utf8_lossy(input));
    let commands = script::commands_in(input);
    assert!(commands.concat().len() <= input.len());
    for function in go::parse(input, 0..1 << 32).unwrap_or_default() {
        assert!(function.address + function.size <= 1 << 32);
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));
