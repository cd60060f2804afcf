// SPDX-License-Identifier: GPL-2.0

//! Lists of CPUs, and the cores, sockets and so on that CPUs belong to, under perf's names.

use crate::text::quoted;
use anyhow::{ensure, Context, Result};
use std::{
    fs,
    path::{Path, PathBuf},
};

const CPUS: &str = "/sys/devices/system/cpu";

/// No kernel can be configured for more.
const MOST_CPUS: u32 = 1 << 14;

/// A way to group CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Each CPU by itself.
    Cpu,
    /// The hardware threads of a core.
    Core,
    /// A cluster of cores.
    Cluster,
    /// The caches of this level, or of the last.
    Cache(Option<u8>),
    /// A die.
    Die,
    /// A package.
    Socket,
    /// A NUMA node.
    Node,
}

/// One group of CPUs. Groups are ordered by their numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    numbers: Vec<i64>,
    /// Such as `CPU3` or `S0-D0-C1`.
    pub name: String,
}

/// Parses a list such as `0,2-3`.
pub(crate) fn parse_list(text: &str) -> Option<Vec<u32>> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let [first, last] = [first, last].map(|number| number.trim().parse::<u32>().ok());
        Some(first?..=last?).filter(|range| !range.is_empty() && *range.end() < MOST_CPUS)
    };
    let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
    Some(
        ranges?
            .into_iter()
            .flatten()
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect(),
    )
}

/// The CPUs in `list`, which have to be online, or with `None` all those that are.
pub fn cpus_in(list: Option<&str>) -> Result<Vec<u32>> {
    let text = fs::read_to_string(Path::new(CPUS).join("online"))
        .context("mount /sys; cannot list the CPUs")?;
    let online = parse_list(&text).context("cannot read the list of online CPUs")?;
    let Some(list) = list.filter(|&list| list != "all") else {
        return Ok(online);
    };
    let cpus = parse_list(list)
        .with_context(|| format!("{} is no list of CPUs; write it as in 0,2-3", quoted(list)))?;
    for cpu in &cpus {
        ensure!(
            online.contains(cpu),
            "CPU {cpu} is not online; choose from {}",
            text.trim()
        );
    }
    Ok(cpus)
}

/// The number at the start of a file.
fn number_in(path: PathBuf) -> Option<i64> {
    let text = fs::read_to_string(path).ok()?;
    text.trim()
        .parse()
        .ok()
        .or(parse_list(&text).map(|cpus| cpus[0].into()))
}

/// The entries of `folder` that are called `prefix` and a number, with their numbers.
fn numbered_in(folder: &Path, prefix: &str) -> Vec<(i64, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let numbered = |entry: fs::DirEntry| {
        Some((
            entry
                .file_name()
                .to_str()?
                .strip_prefix(prefix)?
                .parse()
                .ok()?,
            entry.path(),
        ))
    };
    entries.filter_map(numbered).collect()
}

/// The level of a CPU's cache, and the first CPU that shares it. Both are -1 if there is none.
fn cache_of(cpu: &Path, wanted: Option<u8>) -> (i64, i64) {
    let describe = |(_, cache): (i64, PathBuf)| {
        number_in(cache.join("level")).zip(number_in(cache.join("shared_cpu_list")))
    };
    let caches = numbered_in(&cpu.join("cache"), "index")
        .into_iter()
        .filter_map(describe);
    caches
        .filter(|&(level, _)| wanted.is_none_or(|wanted| level == i64::from(wanted)))
        .max()
        .unwrap_or((-1, -1))
}

impl Level {
    /// perf's word for a group of this level.
    pub fn word(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Core => "core",
            Self::Cluster => "cluster",
            Self::Cache(_) => "cache",
            Self::Die => "die",
            Self::Socket => "socket",
            Self::Node => "node",
        }
    }

    /// The group that `cpu` is in.
    pub fn place_of(self, cpu: u32) -> Place {
        let folder = Path::new(CPUS).join(format!("cpu{cpu}"));
        let id = |name: &str| number_in(folder.join("topology").join(name)).unwrap_or(-1);
        let socket = || ("S", id("physical_package_id"));
        let die = || ("D", id("die_id").max(0));
        let parts = match self {
            Self::Cpu => vec![("CPU", cpu.into())],
            Self::Core => vec![socket(), die(), ("C", id("core_id"))],
            Self::Cluster => vec![socket(), die(), ("CLS", id("cluster_id"))],
            Self::Cache(level) => {
                let (level, first_cpu) = cache_of(&folder, level);
                vec![socket(), die(), ("L", level), ("ID", first_cpu)]
            }
            Self::Die => vec![socket(), die()],
            Self::Socket => vec![socket()],
            Self::Node => vec![(
                "N",
                numbered_in(&folder, "node")
                    .first()
                    .map_or(0, |node| node.0),
            )],
        };
        let names: Vec<_> = parts
            .iter()
            .map(|(letters, number)| format!("{letters}{number}"))
            .collect();
        Place {
            numbers: parts.iter().map(|part| part.1).collect(),
            name: names.join("-"),
        }
    }
}

#[test]
fn a_list_of_cpus_may_be_spaced_and_unsorted_but_not_endless() {
    assert_eq!(parse_list("3, 0 - 1,1\n"), Some(vec![0, 1, 3]));
    assert_eq!(
        ["", "1-0", "0,", "-1", "0-4000000000"].map(parse_list),
        [const { None }; 5]
    );
}
