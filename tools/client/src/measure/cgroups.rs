// SPDX-License-Identifier: GPL-2.0

//! Finding cgroups by their names, or by patterns.

use crate::{
    process::{mount_point, read_lossily},
    text::quoted,
};
use anyhow::{Context, Result};
use regex_lite::Regex;
use std::{
    collections::HashMap,
    ffi::OsStr,
    fs,
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::MetadataExt,
    },
    path::{Path, PathBuf},
};
use walkdir::WalkDir;

/// The inode number of the root cgroup, outside any namespace.
const ROOT_INODE: u32 = 1;

/// A path in the cgroup hierarchy. Whichever cgroup has that path is counted.
#[derive(Clone, Debug)]
pub struct Cgroup {
    /// The name that it was found by.
    pub name: PathBuf,
    /// Its path below the mount, whose own folder has this inode number.
    below: PathBuf,
    mount_inode: u32,
}

impl Cgroup {
    /// Whether it stands for all CPUs. perf counts the idle task in the root cgroup, and takes an empty
    /// name for no cgroup.
    pub(super) fn is_everything(&self) -> bool {
        let is_root = self.mount_inode == ROOT_INODE && self.below.as_os_str().is_empty();
        is_root || self.name.as_os_str().is_empty()
    }

    /// Its path in the module's tables, given the path there of each inode. In a cgroup namespace, the
    /// mount is not the root.
    pub(super) fn path(&self, by_inode: &HashMap<u32, &[u8]>) -> Option<Vec<u8>> {
        let mut path = PathBuf::from(OsStr::from_bytes(by_inode.get(&self.mount_inode)?));
        path.extend(&self.below);
        Some(path.into_os_string().into_vec())
    }
}

/// The two things that `pattern` can mean. An operator such as `+` is text in the first and an operator in
/// the second, whether or not it has a backslash. Basic and extended syntax disagree on which it needs.
fn readings_of(pattern: &str) -> Result<[Result<Regex, regex_lite::Error>; 2]> {
    let pattern = if pattern.is_empty() { "^/$" } else { pattern };
    let operator = Regex::new(r"(\\\\)|\\?([|+?(){}])")?;
    let reading = |backslash: &str| {
        let replace = |found: &regex_lite::Captures<'_>| match found.get(2) {
            Some(operator) => format!("{backslash}{}", operator.as_str()),
            None => found[0].into(),
        };
        Regex::new(&operator.replace_all(pattern, replace))
    };
    Ok([reading(r"\"), reading("")])
}

/// The indices of those `names` that `pattern` matches.
fn matches_of(pattern: &str, names: &[PathBuf]) -> Result<Vec<usize>> {
    // People copy a name from `top`, which starts it with a slash.
    let start = if pattern.trim_start_matches('^').starts_with('/') {
        "/"
    } else {
        ""
    };
    let texts: Vec<_> = names
        .iter()
        .map(|name| Path::new(start).join(name).to_string_lossy().into_owned())
        .collect();
    let matching = |regex: Option<&Regex>| {
        let is_match =
            |text: &String| text == pattern || regex.is_some_and(|regex| regex.is_match(text));
        (0..texts.len())
            .filter(|&index| is_match(&texts[index]))
            .collect::<Vec<_>>()
    };
    let [as_text, as_operators] = readings_of(pattern)?;
    let found = matching(as_text.as_ref().ok());
    if !found.is_empty() {
        return Ok(found);
    }
    // The extended syntax can also mix the two, as in `g\+\+-(13|14)`.
    let found = matching(Regex::new(pattern).as_ref().ok());
    if !found.is_empty() && !pattern.is_empty() {
        return Ok(found);
    }
    let regex =
        as_operators.with_context(|| format!("{} is not a regular expression", quoted(pattern)))?;
    Ok(matching(Some(&regex)))
}

/// The mounted hierarchy of cgroup v2.
pub struct Hierarchy {
    mount: PathBuf,
    root: fs::Metadata,
}

impl Hierarchy {
    /// Finds where it is mounted.
    pub fn find() -> Result<Self> {
        let mount = mount_point(&read_lossily("/proc/mounts")?, "cgroup2")
            .context("cgroup v2 is not mounted; run: mount -t cgroup2 none /sys/fs/cgroup")?;
        Ok(Self {
            root: fs::metadata(&mount)?,
            mount,
        })
    }

    fn at(&self, name: &Path, below: &Path) -> Cgroup {
        Cgroup {
            name: name.into(),
            below: below.into(),
            mount_inode: self.root.ino() as u32,
        }
    }

    /// The cgroup called `name`, which may start with a slash or with the mount point.
    pub fn cgroup(&self, name: impl AsRef<Path>) -> Result<Cgroup> {
        let name = name.as_ref();
        let below = name.strip_prefix(&self.mount).or(name.strip_prefix("/"));
        let folder = fs::canonicalize(self.mount.join(below.unwrap_or(name))).unwrap_or_default();
        let is_cgroup = fs::metadata(&folder)
            .is_ok_and(|found| found.is_dir() && found.dev() == self.root.dev());
        match folder.strip_prefix(&self.mount) {
            Ok(below) if is_cgroup => Ok(self.at(name, below)),
            _ => anyhow::bail!(
                "there is no cgroup {} in {}",
                quoted(name),
                quoted(&self.mount)
            ),
        }
    }

    /// The cgroups that any of the regular expressions `patterns` matches, in the order of the folders as
    /// perf lists them. Also returns the patterns that match none.
    pub fn matching<'a>(&self, patterns: &[&'a str]) -> Result<(Vec<Cgroup>, Vec<&'a str>)> {
        let folders = WalkDir::new(&self.mount).into_iter();
        let folders = folders
            .filter_entry(|entry| entry.file_type().is_dir())
            .flatten();
        let name_of = |folder: walkdir::DirEntry| match folder.path().strip_prefix(&self.mount) {
            Ok(name) if folder.depth() != 0 => name.into(),
            _ => PathBuf::from("/"),
        };
        let names: Vec<_> = folders.map(name_of).collect();
        let (mut is_wanted, mut unmatched) = (vec![false; names.len()], Vec::new());
        for &pattern in patterns {
            let found = matches_of(pattern, &names)?;
            if found.is_empty() {
                unmatched.push(pattern);
            }
            for index in found {
                is_wanted[index] = true;
            }
        }
        let wanted = names
            .iter()
            .zip(is_wanted)
            .filter(|&(_, is_wanted)| is_wanted);
        let cgroup =
            |(name, _): (&PathBuf, _)| self.at(name, name.strip_prefix("/").unwrap_or(name));
        Ok((wanted.map(cgroup).collect(), unmatched))
    }
}

#[test]
fn a_pattern_may_be_basic_or_extended() {
    let names = ["/", "a", "a/b", "g++", "g++-14", "gcc", r"d\x2de"].map(PathBuf::from);
    for (pattern, expected) in [
        (r"g\+\+", &["g++", "g++-14"][..]),
        ("g++$", &["g++"]),
        (r"^g\+\+-(13|14)", &["g++-14"]),
        (r"b\|cc", &["a/b", "gcc"]),
        ("b|cc", &["a/b", "gcc"]),
        (r"^gc\+$", &["gcc"]),
        ("^gc+$", &["gcc"]),
        ("^/a/.*", &["a/b"]),
        (r"d\x2de", &[r"d\x2de"]),
        ("", &["/"]),
        ("x.*y", &[]),
    ] {
        let found = matches_of(pattern, &names).unwrap();
        let found: Vec<_> = found
            .iter()
            .map(|&index| names[index].to_str().unwrap())
            .collect();
        assert_eq!(found, expected, "{pattern}");
    }
    assert!(matches_of("a(", &names).is_err());
}
