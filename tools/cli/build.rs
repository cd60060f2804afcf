// SPDX-License-Identifier: GPL-2.0

//! Assembles the program of known length that `pmccount selftest` counts.

use std::{env, error::Error, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    let source = format!("known/{}.S", env::var("CARGO_CFG_TARGET_ARCH")?);
    if !Path::new(&source).exists() {
        return Err("pmccount runs on x86-64, arm64 and 32-bit Arm".into());
    }
    println!("cargo::rerun-if-changed={source}");
    let mut compiler = std::process::Command::new(cc::Build::new().try_get_compiler()?.path());
    compiler.args(["-static", "-nostdlib", "-s", &source, "-o"]);
    match compiler
        .arg(Path::new(&env::var("OUT_DIR")?).join("known"))
        .status()?
        .success()
    {
        true => Ok(()),
        false => Err(format!("cannot assemble {source}").into()),
    }
}
