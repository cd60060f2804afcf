// SPDX-License-Identifier: GPL-2.0

//! Copies the module's files without their opening comments, which `include!` does not allow.

use std::{env, fs, io, path::Path};

const FILES: [&str; 4] = [
    "sync/live_tally.rs",
    "sync/ring.rs",
    "sync/task_table.rs",
    "sync/wide.rs",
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
