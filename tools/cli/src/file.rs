// SPDX-License-Identifier: GPL-2.0

//! Writing to a path that the user has given. This process is often root, and a checkout or a shared folder
//! can have a link to anywhere, so each path is followed here, one name at a time.

use anyhow::{bail, ensure, Context, Result};
use pmccount_client::text::quoted;
use rustix::{
    fs::{self as sys, AtFlags, Mode, OFlags, PROC_SUPER_MAGIC},
    io::Errno,
};
use std::{
    ffi::OsString,
    fmt,
    fs::{self, File, Metadata, Permissions},
    io::{Read, Write},
    os::{
        fd::AsRawFd,
        unix::{
            ffi::OsStringExt,
            fs::{fchown, MetadataExt, PermissionsExt},
        },
    },
    path::{self, Path, PathBuf},
};
use tempfile::{Builder, NamedTempFile};

/// The most links in one path, as in Linux.
const MOST_LINKS: usize = 40;

/// The error for a file that could be written, and must not be.
#[derive(Debug)]
pub struct Unsafe(&'static str);

impl fmt::Display for Unsafe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Unsafe {}

/// A path that leads to what `file` has open, whatever becomes of its name.
fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// The names in `path`, the last one first.
fn names_of(path: &Path) -> impl Iterator<Item = OsString> + '_ {
    // A slash at the end says that the last name is a folder's.
    let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
    let end = is_folder.then(|| OsString::from("."));
    end.into_iter().chain(path.iter().rev().map(OsString::from))
}

/// Where a path leads.
struct Place {
    folder: File,
    name: OsString,
    /// The file that is there now, opened with `O_PATH`.
    old: Option<(File, Metadata)>,
    /// Whether `name` is a link in `/proc`, such as `/dev/stdout` leads to, which only the kernel can follow.
    is_magic: bool,
}

impl Place {
    /// Follows `path`. Also returns the owner of each link on the way.
    fn follow(path: &Path) -> Result<(Self, Vec<u32>)> {
        let look_up = |folder: &File, name: &OsString, flags| {
            sys::openat(
                folder,
                name,
                OFlags::PATH | OFlags::CLOEXEC | flags,
                Mode::empty(),
            )
            .map(File::from)
        };
        let start = if path.is_absolute() { "/" } else { "." };
        let mut folder = File::from(sys::open(
            start,
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
        )?);
        let (mut names, mut owners): (Vec<_>, _) = (names_of(path).collect(), Vec::new());
        loop {
            let name = names.pop().context("the name is empty")?;
            let mut found = match look_up(&folder, &name, OFlags::NOFOLLOW) {
                Err(Errno::NOENT) if names.is_empty() => {
                    return Ok((
                        Self {
                            folder,
                            name,
                            old: None,
                            is_magic: false,
                        },
                        owners,
                    ));
                }
                found => found?,
            };
            let is_link = found.metadata()?.is_symlink();
            if is_link {
                owners.push(found.metadata()?.uid());
            }
            if is_link && sys::fstatfs(&found)?.f_type != PROC_SUPER_MAGIC {
                ensure!(
                    owners.len() <= MOST_LINKS,
                    std::io::Error::from(Errno::LOOP)
                );
                let target = sys::readlinkat(&found, "", Vec::new())?.into_bytes();
                names.extend(names_of(OsString::from_vec(target).as_ref()));
                continue;
            }
            if is_link {
                found = look_up(&folder, &name, OFlags::empty())?;
            } else if !names.is_empty() {
                // Only this makes the kernel mount a folder that is mounted on demand.
                found = look_up(&folder, &name, OFlags::NOFOLLOW | OFlags::DIRECTORY)?;
            }
            if names.is_empty() {
                let old = Some(found.metadata().map(|metadata| (found, metadata))?);
                return Ok((
                    Self {
                        folder,
                        name,
                        old,
                        is_magic: is_link,
                    },
                    owners,
                ));
            }
            folder = found;
        }
    }

    /// Follows `path`, and refuses a file that it would do harm to write.
    fn of(path: &Path) -> Result<Self> {
        let (place, owners) = Self::follow(path)?;
        let folder = place.folder.metadata()?;
        let changed = place.old.as_ref().map_or(&folder, |(_, metadata)| metadata);
        // A link gains its owner nothing if they own the file, or the folder in which they could replace it.
        let trusted = [
            0,
            rustix::process::geteuid().as_raw(),
            changed.uid(),
            if place.is_magic { 0 } else { folder.uid() },
        ];
        let is_open_to_all = changed.mode() & 0o002 != 0;
        if !is_open_to_all && owners.iter().any(|owner| !trusted.contains(owner)) {
            bail!(Unsafe(
                "it is reached by a link to another user's file or folder; give its real path"
            ));
        }
        if let Some((old, _)) = place
            .old
            .as_ref()
            .filter(|(_, metadata)| metadata.is_file())
        {
            // Whoever leaves out the file's name gives a command in its place.
            let mut start = Vec::new();
            _ = File::open(path_of(old)).and_then(|file| file.take(4).read_to_end(&mut start));
            if start.starts_with(b"\x7fELF") || start.starts_with(b"#!") {
                bail!(Unsafe(
                    "it is a program; put a file's name after the option"
                ));
            }
        }
        Ok(place)
    }

    /// What is known of the old file, if that is a regular one with a name of its own.
    fn regular_file(&self) -> Option<&Metadata> {
        let (_, metadata) = self.old.as_ref()?;
        (metadata.is_file() && !self.is_magic).then_some(metadata)
    }

    /// Makes a new file in the folder, with the owner and the mode of the old one.
    fn make_beside(&self) -> Result<NamedTempFile> {
        ensure!(
            self.old.is_none() || self.regular_file().is_some(),
            "it is not a regular file"
        );
        let mut builder = Builder::new();
        builder
            .prefix(".pmccount-")
            .permissions(Permissions::from_mode(0o666));
        let new = builder
            .tempfile_in(path_of(&self.folder))
            .map_err(|error| std::io::Error::from(error.kind()))?;
        if let Some(old) = self.regular_file() {
            // Under sudo, the file stays its owner's. Some file systems have no owners.
            _ = fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
            _ = new.as_file().set_permissions(old.permissions());
        }
        Ok(new)
    }
}

/// How a file that is written bit by bit is opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opening {
    /// At its start. It keeps its old contents until the caller truncates it.
    Overwrite,
    Append,
    /// As a new file that only this user can read, so that nobody can have it open already.
    Private,
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}, which is left as it was", quoted(path))
}

/// Opens `path` for writing. It may be a device or a FIFO too.
pub fn open(path: &Path, opening: Opening) -> Result<File> {
    let open = || {
        let place = Place::of(path)?;
        let mut flags = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC | OFlags::NOCTTY;
        flags.set(OFlags::APPEND, opening == Opening::Append);
        if let (Some((old, _)), true) = (&place.old, place.is_magic) {
            // The link may lead elsewhere by now.
            return Ok(sys::open(path_of(old), flags - OFlags::CREATE, Mode::empty())?.into());
        }
        let mut mode = 0o666;
        if opening == Opening::Private && (place.old.is_none() || place.regular_file().is_some()) {
            if place.old.is_some() {
                sys::unlinkat(&place.folder, &place.name, AtFlags::empty())?;
            }
            (flags, mode) = (flags | OFlags::EXCL, 0o600);
        }
        anyhow::Ok(
            sys::openat(
                &place.folder,
                &place.name,
                flags | OFlags::NOFOLLOW,
                Mode::from_raw_mode(mode),
            )?
            .into(),
        )
    };
    open().with_context(|| cannot_write(path))
}

/// Checks that [`replace`] is likely to succeed, and leaves nothing behind.
pub fn check_replace(path: &Path) -> Result<()> {
    let made = Place::of(path).and_then(|place| place.make_beside().map(drop));
    made.with_context(|| cannot_write(path))
}

/// Makes `text` the contents of the file at `path`. A failure at any point leaves the old one whole.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    let replace = || {
        let place = Place::of(path)?;
        let new = place.make_beside()?;
        new.as_file().write_all(text.as_bytes())?;
        new.as_file().sync_all()?;
        new.persist(path_of(&place.folder).join(&place.name))
            .map_err(|failure| failure.error)?;
        anyhow::Ok(())
    };
    replace().with_context(|| cannot_write(path))
}

/// The file that `path` leads to, whether or not it exists yet.
pub fn real_path(path: &Path) -> PathBuf {
    fs::canonicalize(path)
        .or_else(|_| path::absolute(path))
        .unwrap_or(path.into())
}
