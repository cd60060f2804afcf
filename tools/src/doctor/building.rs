// SPDX-License-Identifier: GPL-2.0

//! Checks of whether the module can be built for the running kernel.

use super::{
    finding::Finding,
    system::{Series, System},
};
use std::{env, ffi::OsString, process::Command};

/// The oldest and newest series of Linux that the module has run on.
const OLDEST: Series = Series::new(7, 2);
const NEWEST: Series = Series::new(7, 3);
const OTHER_KERNEL: &str =
    "sudo apt install -t trixie-backports linux-image-$(dpkg --print-architecture), and reboot";

pub fn kernel(system: &System) -> Finding {
    let release = &system.release;
    let series = system.series();
    if series < OLDEST {
        return Finding::failed(
            format!("Linux {release}; the module needs {OLDEST} or later"),
            OTHER_KERNEL,
        );
    }
    let lacks = |name: &&str| system.config(name) == Some("");
    match ["PERF_EVENTS", "TRACEPOINTS", "DEBUG_FS", "MODULES"]
        .into_iter()
        .find(lacks)
    {
        Some(name) => Finding::failed(format!("Linux {release} lacks CONFIG_{name}"), OTHER_KERNEL),
        None if system.config("CFI") == Some("y") => Finding::failed(
            format!("Linux {release} has CONFIG_CFI, which the module refuses"),
            OTHER_KERNEL,
        ),
        None if series > NEWEST => Finding::note(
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
        false => Finding::failed("the kernel was built without CONFIG_RUST", OTHER_KERNEL),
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
            format!(
                "sudo apt install linux-headers-{} linux-source-{series}",
                system.release
            ),
        )
    } else if system.has(&system.kernel_file("build/rust/libkernel.rmeta")) {
        Finding::ok("the headers have the Rust metadata")
    } else if env::var_os("KSRC").is_some() || sources.iter().any(|path| system.has(path)) {
        Finding::ok(
            "the headers lack the Rust metadata, and make will regenerate it if the source is of this very release",
        )
    } else {
        Finding::blocks_building(
            system,
            "the headers lack the Rust metadata, and there is no source to make it from",
            format!("sudo apt install linux-source-{series}"),
        )
    }
}

pub fn compiler(system: &System) -> Finding {
    const INSTALL: &str = "sudo apt install rustc rust-src bindgen";
    let version = |program: OsString| {
        Command::new(program)
            .arg("--version")
            .output()
            .ok()
            .map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let Some(wanted) = system
        .config("RUSTC_VERSION_TEXT")
        .filter(|text| !text.is_empty())
    else {
        return Finding::blocks_building(
            system,
            "the kernel does not say which rustc built it",
            format!("sudo apt install linux-headers-{}", system.release),
        );
    };
    let found = version(env::var_os("RUSTC").unwrap_or("rustc".into())).unwrap_or("none".into());
    let mismatch = format!("the kernel needs {wanted}; found {found}");
    if found != wanted && version("/usr/bin/rustc".into()).as_deref() == Some(wanted) {
        Finding::note(mismatch, "make RUSTC=/usr/bin/rustc")
    } else if found != wanted {
        Finding::blocks_building(system, mismatch, INSTALL)
    } else if version(env::var_os("BINDGEN").unwrap_or("bindgen".into())).is_none() {
        Finding::blocks_building(system, "bindgen is missing", INSTALL)
    } else {
        Finding::ok(found)
    }
}
