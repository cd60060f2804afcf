// SPDX-License-Identifier: GPL-2.0

//! Replacing a file so that a failure at any point leaves the old one whole.

use crate::text::quoted;
use anyhow::{ensure, Context, Result};
use std::{
    fs::{self, File, Permissions},
    io::{Read, Write},
    os::unix::fs::{fchown, MetadataExt, PermissionsExt},
    path::{self, Path, PathBuf},
};
use tempfile::{Builder, NamedTempFile};

/// The file that `path` leads to, whether or not it exists yet.
pub fn real_path(path: &Path) -> PathBuf {
    fs::canonicalize(path)
        .or_else(|_| path::absolute(path))
        .unwrap_or(path.into())
}

/// Makes a new file beside the one that `path` leads to, and returns it with that one's real path.
fn make_beside(path: &Path) -> Result<(NamedTempFile, PathBuf)> {
    let real = real_path(path);
    let old = fs::metadata(&real).ok();
    if let Some(old) = &old {
        ensure!(old.is_file(), "it is not a regular file");
        // This process is root, and a checkout can have a link to anywhere.
        let owner = fs::symlink_metadata(path)?.uid();
        ensure!(
            owner == 0 || owner == old.uid(),
            "it is a link to another user's file"
        );
        // Whoever leaves out the file's name gives a command in its place.
        let mut start = Vec::new();
        File::open(&real)?.take(4).read_to_end(&mut start)?;
        ensure!(
            !start.starts_with(b"\x7fELF") && !start.starts_with(b"#!"),
            "it is a program; put a file's name after the option"
        );
    }
    let mut builder = Builder::new();
    builder
        .prefix(".pmccount-")
        .permissions(Permissions::from_mode(0o666));
    let new = builder.tempfile_in(real.parent().unwrap_or(&real))?;
    if let Some(old) = old {
        // Under sudo, the file stays its owner's. Some file systems have no owners.
        _ = fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
        _ = new.as_file().set_permissions(old.permissions());
    }
    Ok((new, real))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}, which is left as it was", quoted(path))
}

/// Checks that [`write`] is likely to succeed, and leaves nothing behind.
pub fn check(path: &Path) -> Result<()> {
    make_beside(path)
        .map(drop)
        .with_context(|| cannot_write(path))
}

/// Makes `text` the contents of the file at `path`.
pub fn write(path: &Path, text: &str) -> Result<()> {
    let replace = || {
        let (new, real) = make_beside(path)?;
        new.as_file().write_all(text.as_bytes())?;
        new.as_file().sync_all()?;
        new.persist(real).map_err(|failure| failure.error)?;
        anyhow::Ok(())
    };
    replace().with_context(|| cannot_write(path))
}
