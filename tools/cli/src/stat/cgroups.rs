// SPDX-License-Identifier: GPL-2.0

//! The cgroups that `-G` and `--for-each-cgroup` name.

use crate::{
    cli::Stat,
    events::distinct,
    output::say,
    process::{mount_point, read_lossily},
    text::quoted,
};
use anyhow::{ensure, Context, Result};
use regex_lite::Regex;
use std::{
    cell::Cell,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};
use walkdir::WalkDir;

/// As in perf, any of these makes `--for-each-cgroup` a list of regular expressions.
const PATTERN_CHARACTERS: &str = "{}[]()|*+?^$";

/// The inode number of the root cgroup, outside any namespace.
const ROOT_INODE: u32 = 1;

/// One cgroup of a report.
pub struct Cgroup {
    /// Its name in the report.
    pub name: PathBuf,
    folder: PathBuf,
    /// Its folder's inode number, which is the low half of its ID in every namespace.
    inode: Cell<u32>,
}

impl Cgroup {
    fn open(mount: &Path, name: &Path) -> Result<Self> {
        // People also give the path that `ls` or a shell's completion has shown them.
        let below = name
            .strip_prefix(mount)
            .or(name.strip_prefix("/"))
            .unwrap_or(name);
        let folder = mount.join(below);
        let (found, root) = (fs::metadata(&folder).ok(), fs::metadata(mount)?);
        let found = found.filter(|found| found.is_dir() && found.dev() == root.dev());
        let found = found
            .with_context(|| format!("there is no cgroup {} in {}", quoted(name), quoted(mount)))?;
        Ok(Self {
            name: name.into(),
            folder,
            inode: Cell::new(found.ino() as u32),
        })
    }

    /// Whether it stands for all CPUs. perf counts the idle task in the root cgroup, and takes an empty
    /// name for no cgroup.
    pub fn is_everything(&self) -> bool {
        self.inode() == ROOT_INODE || self.name.as_os_str().is_empty()
    }

    pub fn inode(&self) -> u32 {
        self.inode.get()
    }

    /// The inode of the cgroup that has this one's name now, if any has.
    fn present_inode(&self) -> Option<u32> {
        fs::metadata(&self.folder)
            .ok()
            .map(|folder| folder.ino() as u32)
    }

    fn is_removed(&self) -> bool {
        self.present_inode() != Some(self.inode())
    }
}

/// The cgroups of a report, in its order.
pub struct Cgroups {
    pub list: Vec<Cgroup>,
    /// Whether each cgroup is only for the event in the same place. The last is then for all the rest.
    pub is_by_place: bool,
}

/// Compiles an extended regular expression, or a basic one as perf takes, whose operators are escaped.
fn compile(pattern: &str) -> Result<Regex> {
    let extended = match pattern {
        "" => "^/$".into(),
        _ => Regex::new(r"\\([|+?(){}])")?.replace_all(pattern, "$1"),
    };
    Regex::new(&extended)
        .with_context(|| format!("{} is not a regular expression", quoted(pattern)))
}

/// The names of the cgroups below `mount` that match any of `patterns`, with parents first.
fn matching(mount: &Path, patterns: &str) -> Result<Vec<PathBuf>> {
    let compiled: Vec<_> = patterns.split(',').map(compile).collect::<Result<_>>()?;
    let folders = WalkDir::new(mount)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.file_type().is_dir());
    let names = folders
        .flatten()
        .map(|folder| match folder.path().strip_prefix(mount) {
            Ok(name) if folder.depth() != 0 => name.into(),
            _ => PathBuf::from("/"),
        });
    let mut unmatched: Vec<_> = patterns.split(',').collect();
    let is_wanted = |name: &PathBuf| {
        // People copy a name from `top`, which starts it with a slash.
        let spellings =
            [name, &Path::new("/").join(name)].map(|name| name.to_string_lossy().into_owned());
        let matches = |(text, pattern): &(&str, &Regex)| {
            let name = &spellings[usize::from(text.trim_start_matches('^').starts_with('/'))];
            name == text || pattern.is_match(name)
        };
        let matched: Vec<_> = patterns
            .split(',')
            .zip(&compiled)
            .filter(matches)
            .map(|(text, _)| text)
            .collect();
        unmatched.retain(|text| !matched.contains(text));
        !matched.is_empty()
    };
    let found: Vec<_> = names.filter(is_wanted).collect();
    for text in unmatched.iter().filter(|_| !found.is_empty()) {
        say(format_args!("no cgroup matches {}", quoted(text)));
    }
    Ok(found)
}

impl Cgroups {
    /// Looks up the cgroups that `options` name.
    pub fn of(options: &Stat) -> Result<Self> {
        let mount = mount_point(&read_lossily("/proc/mounts")?, "cgroup2")
            .context("cgroup v2 is not mounted; run: mount -t cgroup2 none /sys/fs/cgroup")?;
        let open = |name: &Path| Cgroup::open(&mount, name);
        let is_by_place = options.what.cgroup.len() > 1;
        let list = match options.what.for_each_cgroup.as_deref() {
            Some(patterns) if patterns.contains(|letter| PATTERN_CHARACTERS.contains(letter)) => {
                // A cgroup may be removed at any moment.
                let found: Vec<_> = matching(&mount, patterns)?
                    .iter()
                    .flat_map(|name| open(name))
                    .collect();
                ensure!(
                    !found.is_empty(),
                    "no cgroup in {} matches {}",
                    quoted(&mount),
                    quoted(patterns)
                );
                found
            }
            Some(names) => {
                let plain = |name| match (name, str::strip_prefix(name, '/')) {
                    ("" | "/", _) => "/",
                    (_, below) => below.unwrap_or(name),
                };
                let names = distinct(names.split(',').map(plain));
                names
                    .iter()
                    .map(|name| open(name.as_ref()))
                    .collect::<Result<_>>()?
            }
            None => {
                let names = options
                    .what
                    .cgroup
                    .iter()
                    .map(String::as_str)
                    .chain(is_by_place.then_some(""));
                names
                    .map(|name| open(name.as_ref()))
                    .collect::<Result<_>>()?
            }
        };
        Ok(Self { list, is_by_place })
    }

    /// Makes each name stand for the cgroup that has it now, as a run starts.
    pub fn look_up_again(&self) {
        for cgroup in &self.list {
            cgroup
                .inode
                .set(cgroup.present_inode().unwrap_or(cgroup.inode()));
        }
    }

    /// Says so if any of them has been removed during the last run.
    pub fn note_on_removed(&self) -> Option<String> {
        let removed: Vec<_> = self
            .list
            .iter()
            .filter(|cgroup| cgroup.is_removed())
            .map(|cgroup| quoted(&cgroup.name))
            .collect();
        (!removed.is_empty()).then(|| {
            format!(
                "a cgroup that is made again under the name of a removed one is not counted: {}",
                removed.join(", ")
            )
        })
    }

    /// Whether the event in `place` has a line for the cgroup with this `index`.
    pub fn has_line(&self, index: usize, place: usize) -> bool {
        !self.is_by_place || index == place.min(self.list.len() - 1)
    }
}
