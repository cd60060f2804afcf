// SPDX-License-Identifier: GPL-2.0

//! Checks of whether the module can be built for the running kernel.

use super::{
    finding::Finding,
    support::{self, remedy},
    system::{Series, System},
};
use std::{env, ffi::OsStr, path::PathBuf, process::Command};

pub fn kernel(system: &System) -> Finding {
    let release = &system.release;
    let (series, [oldest, oldest_real_time, newest]) = (system.series(), support::series());
    if series < oldest {
        return Finding::failed(
            format!("Linux {release}; the module needs {oldest} or later"),
            remedy(system, "kernel"),
        );
    }
    let lacks = |name: &&str| system.config(name) == Some("");
    match ["PERF_EVENTS", "TRACEPOINTS", "MODULES"]
        .into_iter()
        .find(lacks)
    {
        Some(name) => Finding::failed(
            format!("Linux {release} lacks CONFIG_{name}"),
            remedy(system, "kernel"),
        ),
        None if system.config("CFI") == Some("y") => Finding::failed(
            format!("Linux {release} has CONFIG_CFI, which the module refuses"),
            remedy(system, "kernel"),
        ),
        None if series < oldest_real_time && system.config("PREEMPT_RT") == Some("y") => {
            Finding::failed(
                format!("Linux {release} has CONFIG_PREEMPT_RT, with which the module needs {oldest_real_time} or later"),
                remedy(system, "kernel"),
            )
        }
        None if series > newest => Finding::note(
            format!("Linux {release} is newer than any that the module has run on"),
            "if it builds, run sudo pmccount selftest",
        ),
        None => Finding::ok(format!("Linux {release}")),
    }
}

pub fn rust(system: &System) -> Finding {
    let has_rust = system.config("RUST").map_or_else(
        || system.read("proc/kallsyms").contains(" _RN"),
        |value| value == "y",
    );
    match has_rust {
        true => Finding::ok("the kernel can load Rust modules"),
        false => Finding::failed(
            "the kernel was built without CONFIG_RUST",
            remedy(system, "kernel"),
        ),
    }
}

pub fn metadata(system: &System) -> Finding {
    let series = system.series();
    let source = format!("usr/src/linux-source-{series}");
    let sources = [
        system.kernel_file("build/source/rust/kernel/lib.rs"),
        format!("{source}.tar.xz"),
        source,
    ];
    if !system.has(&system.kernel_file("build/.config")) {
        Finding::blocks_building(
            system,
            "the kernel's headers are missing",
            remedy(system, "headers"),
        )
    } else if system.has(&system.kernel_file("build/rust/libkernel.rmeta")) {
        Finding::ok("the headers have the Rust metadata")
    } else if system.has_dangling_link(&system.kernel_file("build/rust"))
        && env::var_os("KSRC").is_none()
    {
        Finding::blocks_building(
            system,
            "the Rust metadata is missing",
            remedy(system, "metadata"),
        )
    } else if env::var_os("KSRC").is_some() || sources.iter().any(|path| system.has(path)) {
        Finding::ok(
            "the headers lack the Rust metadata, and make will regenerate it if the source is of this very release",
        )
    } else {
        Finding::blocks_building(
            system,
            "the headers lack the Rust metadata, and there is no source to make it from",
            remedy(system, "metadata"),
        )
    }
}

fn version_of(program: impl AsRef<OsStr>) -> Option<String> {
    let output = Command::new(program).arg("--version").output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// The programs that `make` would try: the one that `variable` names, or else each on `PATH` whose name
/// `is_wanted`.
fn candidates(variable: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    if let Some(program) = env::var_os(variable) {
        return vec![program.into()];
    }
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(["/usr/bin".into()])
        .flat_map(|folder| folder.read_dir().into_iter().flatten().flatten())
        .filter(|entry| entry.file_name().to_str().is_some_and(&is_wanted))
        .map(|entry| entry.path())
        .collect()
}

pub fn compiler(system: &System) -> Finding {
    let blocked = |text: &str, need| Finding::blocks_building(system, text, remedy(system, need));
    let Some(wanted) = system.kernels_rustc() else {
        return blocked("the kernel does not say which rustc built it", "headers");
    };
    // Ubuntu puts the version in these programs' names.
    let own_name = format!("rustc-{}", Series::of(wanted.trim_start_matches("rustc ")));
    let compilers = candidates("RUSTC", |name| name == "rustc" || name == own_name);
    let found: Vec<_> = compilers.iter().filter_map(version_of).collect();
    let bindgens = candidates("BINDGEN", |name| {
        name == "bindgen" || name.starts_with("bindgen-0.")
    });
    if !found.contains(&wanted) {
        let found = found.last().map_or("none", String::as_str);
        blocked(
            &format!("the kernel needs {wanted}; found {found}"),
            "rustc",
        )
    } else if bindgens.iter().find_map(version_of).is_none() {
        blocked("bindgen is missing", "bindgen")
    } else {
        Finding::ok(wanted)
    }
}
