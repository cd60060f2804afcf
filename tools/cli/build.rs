// SPDX-License-Identifier: GPL-2.0

//! Builds the programs of known length that `pmccount selftest` counts.

use std::{env, error::Error, path::Path, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    let arch = env::var("CARGO_CFG_TARGET_ARCH")?;
    let assembly = format!("known/{arch}.S");
    if !Path::new(&assembly).exists() {
        return Err("pmccount runs on x86-64, arm64 and 32-bit Arm".into());
    }
    println!("cargo::rerun-if-changed=known");
    println!("cargo::rerun-if-changed=../../include/pmccount/region.h");
    for (source, name) in [(&*assembly, "known"), ("known/spans.c", "spans")] {
        let mut compiler = Command::new(cc::Build::new().try_get_compiler()?.path());
        compiler.args([
            "-static",
            "-nostdlib",
            "-O2",
            "-fno-stack-protector",
            "-fno-asynchronous-unwind-tables",
        ]);
        // The kernel can't probe Thumb code.
        compiler.args((arch == "arm").then_some("-marm"));
        compiler
            .args([source, "-o"])
            .arg(Path::new(&env::var("OUT_DIR")?).join(name));
        if !compiler.status()?.success() {
            return Err(format!("cannot build {source}").into());
        }
    }
    Ok(())
}
