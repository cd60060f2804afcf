// SPDX-License-Identifier: GPL-2.0

//! Copies the module's files for `include!`, which does not allow their `//!` comments.

use std::{env, fs, io, path::Path};

const FILES: [&str; 7] = [
    "abi/tally.rs",
    "sync/live_tally.rs",
    "sync/ring.rs",
    "sync/snapshot.rs",
    "sync/split.rs",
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
