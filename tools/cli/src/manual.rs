// SPDX-License-Identifier: GPL-2.0

//! Generates the manual pages and the shell completions from the definitions in `cli`.

use crate::cli::Cli;
use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use pmccount_client::{process::Ending, text::quoted};
use std::{fs, path::Path};

pub fn write(folder: &Path) -> Result<Ending> {
    let write = || {
        fs::create_dir_all(folder)?;
        let full = Cli::command();
        // clap's completions include hidden subcommands, so they are generated from a copy without
        // those.
        let shown = full
            .get_subcommands()
            .filter(|command| !command.is_hide_set())
            .cloned();
        let mut completed = clap::Command::new("pmccount")
            .version(env!("CARGO_PKG_VERSION"))
            .subcommands(shown);
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut completed, "pmccount", folder)?;
        }
        clap_mangen::generate_to(full, folder)
    };
    write().with_context(|| {
        format!(
            "give a folder that can be written; cannot write to {}",
            quoted(folder)
        )
    })?;
    Ok(Ending::SUCCESS)
}
