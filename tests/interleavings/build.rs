// SPDX-License-Identifier: GPL-2.0

//! Copies the module's files without their opening comments, which `include!` does not allow.

use std::{env, fs, io, path::Path};

const FILES: [&str; 5] = [
    "model/limits.rs",
    "model/ring.rs",
    "model/tally.rs",
    "model/wide.rs",
    "os/task_map.rs",
];

fn main() -> io::Result<()> {
    let source = fs::canonicalize("src")?.join("../../../src");
    for file in FILES.map(|file| source.join(file)) {
        println!("cargo::rerun-if-changed={}", file.display());
        let copy = Path::new(&env::var_os("OUT_DIR").unwrap_or_default())
            .join(file.file_name().unwrap_or_default());
        fs::write(copy, fs::read_to_string(&file)?.replace("//!", "//"))?;
    }
    Ok(())
}
