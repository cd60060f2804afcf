// SPDX-License-Identifier: GPL-2.0

//! perf's core PMUs, with the format terms and event aliases that each publishes in sysfs.
//!
//! The kernel describes these files in `Documentation/ABI/testing/sysfs-bus-event_source-devices-*`.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// A term such as `umask`, which sets some bits of one field of `perf_event_attr`.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    /// What is typed before the `=`.
    pub name: String,
    /// 0 for `config`, 1 for `config1`, and so on.
    pub field: usize,
    /// The bits of that field.
    pub bits: u64,
}

impl Term {
    /// Parses the text of a file in `format`, such as `config:0-7,32-35`.
    fn parse(name: String, text: &str) -> Option<Self> {
        let (field, ranges) = text.strip_prefix("config")?.split_once(':')?;
        let field = if field.is_empty() { "0" } else { field };
        let bits = ranges.split(',').try_fold(0, |bits, range| {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let from_low = u64::MAX.checked_shl(low.parse().ok()?)?;
            let to_high = u64::MAX >> 63u32.checked_sub(high.parse().ok()?)?;
            Some(bits | from_low & to_high)
        })?;
        let field = field.parse().ok()?;
        Some(Self { name, field, bits })
    }
}

/// A name for an event of one PMU, from sysfs or from the vendor's tables.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alias {
    /// The name of the PMU.
    pub pmu: String,
    /// The name of the event.
    pub name: String,
    /// What the name stands for, such as `event=0xe,umask=0x1`.
    pub terms: String,
    /// The vendor's words for it, which may be empty.
    pub description: String,
    /// The factor by which perf multiplies the count, unless that is 1.
    pub scale: Option<f64>,
}

/// The PMU of one kind of core.
pub struct Pmu {
    /// Its name in sysfs.
    pub name: String,
    /// Whether any CPU is of this kind. A hybrid Intel PMU stays in sysfs when its CPUs are offline.
    pub has_cpus: bool,
    /// The terms of its format.
    pub terms: Vec<Term>,
    /// The events that sysfs names.
    pub aliases: Vec<Alias>,
}

/// Reads an attribute. On a hybrid CPU, the kernel pads some with NULs.
fn read(path: PathBuf) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    Some(text.replace('\0', "").trim().into())
}

/// Returns the names in a directory, sorted. A missing directory has none.
fn names_in(directory: &Path) -> Vec<String> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

impl Pmu {
    fn read(name: String, directory: &Path) -> Self {
        let (format, events) = (directory.join("format"), directory.join("events"));
        let term = |term: String| Term::parse(term.clone(), &read(format.join(term))?);
        let alias = |event: String| {
            let scale = read(events.join(format!("{event}.scale")));
            Some(Alias {
                pmu: name.clone(),
                terms: read(events.join(&event))?,
                name: event,
                description: String::new(),
                scale: scale
                    .and_then(|text| text.parse().ok())
                    .filter(|&scale| scale != 1.0),
            })
        };
        // A file with a dot in its name holds a property of an event, such as its unit.
        let event_names = names_in(&events).into_iter();
        Self {
            has_cpus: read(directory.join("cpus")).is_none_or(|cpus| !cpus.is_empty()),
            terms: names_in(&format).into_iter().filter_map(term).collect(),
            aliases: event_names
                .filter(|event| !event.contains('.'))
                .filter_map(alias)
                .collect(),
            name,
        }
    }
}

/// The PMUs that perf drives.
pub struct Pmus {
    /// One for each kind of core, sorted by name. There is none if perf has no driver for the CPU.
    pub cores: Vec<Pmu>,
    /// The names of the other PMUs, such as `software` and `uncore_imc_0`.
    pub others: Vec<String>,
    devices: PathBuf,
}

impl Pmus {
    /// Reads this machine's PMUs.
    pub fn read() -> Self {
        Self::read_from(Path::new("/sys/bus/event_source/devices"))
    }

    /// Reads the PMUs in a folder that is laid out as `/sys/bus/event_source/devices` is.
    pub fn read_from(devices: &Path) -> Self {
        // perf tells a core PMU from the others by the same rule.
        let (cores, others): (Vec<_>, _) = names_in(devices)
            .into_iter()
            .partition(|name| name == "cpu" || devices.join(name).join("cpus").exists());
        let read = |name: String| Pmu::read(name.clone(), &devices.join(name));
        let cores = cores.into_iter().map(read).collect();
        Self {
            cores,
            others,
            devices: devices.into(),
        }
    }

    /// The PMUs of a machine that has just these.
    pub fn new(cores: Vec<Pmu>, others: Vec<String>) -> Self {
        Self {
            cores,
            others,
            devices: PathBuf::new(),
        }
    }

    /// The name of a PMU that is not a core's and has an event called `name`. perf counts that one too.
    pub fn other_with(&self, name: &str) -> Option<&str> {
        let has_event = |pmu: &&String| {
            names_in(&self.devices.join(pmu).join("events"))
                .iter()
                .any(|own| own.eq_ignore_ascii_case(name))
        };
        self.others.iter().find(has_event).map(String::as_str)
    }

    /// Returns the core PMUs that `name` stands for. `cpu` stands for all that have CPUs, and as in
    /// perf, `armv8_pmuv3` stands for `armv8_pmuv3_0` and `armv8_pmuv3_1`.
    pub fn called(&self, name: &str) -> Vec<&Pmu> {
        let matches = |pmu: &&Pmu| {
            let numbered = pmu.name.rsplit_once('_');
            let stem = numbered.filter(|(_, number)| number.parse::<u32>().is_ok());
            pmu.name == name
                || pmu.has_cpus && (name == "cpu" || stem.is_some_and(|(stem, _)| stem == name))
        };
        self.cores.iter().filter(matches).collect()
    }
}

#[test]
fn a_terms_bits_can_be_in_several_ranges() {
    let parse = |text| Term::parse(String::new(), text).map(|term| (term.field, term.bits));
    assert_eq!(parse("config:0-7,32-35"), Some((0, 0xf_0000_00ff)));
    assert_eq!(parse("config1:0-63"), Some((1, u64::MAX)));
    assert_eq!(parse("config2:18"), Some((2, 1 << 18)));
    assert_eq!([parse("config:0-64"), parse("config:")], [None, None]);
}
