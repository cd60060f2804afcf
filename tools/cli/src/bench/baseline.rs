// SPDX-License-Identifier: GPL-2.0

//! The counts of every run, and the file in which `--save` keeps them. help/bench.txt has its format.

use super::explain::Profile;
use crate::doctor::System;
use anyhow::{bail, ensure, Context, Result};
use itertools::Itertools;
use pmccount_client::{
    abi::encoding::Privilege,
    events::{Catalogue, Selected},
    text::{escape, quoted},
    Column,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{collections::BTreeMap, fs::File, io::Read, path::Path};

const FORMAT: &str = "pmccount baseline";
const VERSION: u64 = 1;
const DAMAGED: &str =
    "it is damaged, or is not a baseline; restore it, or make another with --save";
const LONGEST_FILE: u64 = 64 << 20;

/// The keys of `/proc/cpuinfo` that name a CPU's design. Its stepping and microcode may change.
const CPU_KEYS: [&str; 5] = [
    "vendor_id",
    "cpu family",
    "model",
    "CPU implementer",
    "CPU part",
];

#[derive(Serialize, Deserialize)]
pub struct SavedEvent {
    pub label: String,
    /// Its canonical name.
    pub event: String,
}

/// The runs of one command.
#[derive(Serialize, Deserialize)]
pub struct Runs {
    /// The command, escaped as for a report.
    pub command: String,
    /// For each event, the count of each run.
    pub counts: Vec<Vec<u64>>,
    pub parts: Vec<Part>,
    /// That of `-n`, escaped likewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// For each of the [`RESOURCES`] that was measured, its amount in each run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, Vec<u64>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
}

impl Runs {
    /// What the command is called.
    pub fn title(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.command)
    }
}

/// What every run uses up besides its events, each with its unit.
pub const RESOURCES: [(&str, &str); 4] = [
    ("wall-time", "ns"),
    ("cpu-time", "ns"),
    ("peak-memory", "bytes"),
    ("page-faults", "count"),
];

/// One region or function of a command.
#[derive(Serialize, Deserialize)]
pub struct Part {
    /// Such as `region.parse`, escaped as for a report.
    pub name: String,
    /// The number of calls in each run.
    pub calls: Vec<u64>,
    /// For each event, the total of each run. A software event has none.
    pub totals: Vec<Vec<u64>>,
    /// For each event, the least and the most of any one call.
    pub min: Vec<Option<u64>>,
    pub max: Vec<Option<u64>>,
    /// The codes of its caveats that could hide a change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
}

/// What may make one program's counts differ from one day to the next.
#[derive(Serialize, Deserialize, Clone, Copy)]
pub struct Conditions {
    pub random_addresses: bool,
    pub environment_bytes: u64,
    pub clear_env: bool,
    pub as_user: bool,
}

/// All the runs of one `pmccount bench`.
#[derive(Serialize, Deserialize)]
pub struct Baseline {
    format: String,
    version: u64,
    cpu: String,
    pub conditions: Conditions,
    pub events: Vec<SavedEvent>,
    pub commands: Vec<Runs>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

/// The checksum of an object that has none. It does not depend on the file's layout, which Git or a
/// formatter may change, and it covers the keys that a later release may add.
fn checksum(object: &Value) -> u32 {
    let (mut sorted, mut crc) = (object.clone(), flate2::Crc::new());
    sorted.sort_all_objects();
    crc.update(sorted.to_string().as_bytes());
    crc.sum()
}

/// Why `bytes`, which give this `text`, are no JSON.
fn why_unreadable(bytes: &[u8], text: &str) -> &'static str {
    if text.lines().any(|line| line.starts_with("<<<<<<<")) {
        "it has the markers of a merge conflict; check out one side of it whole"
    } else if text.starts_with("version https://git-lfs") {
        "it is a Git LFS pointer; fetch the file with git lfs pull"
    } else if text.trim().is_empty() {
        "it is empty; make one with --save"
    } else if matches!(bytes, [b'{', 0, ..] | [0, b'{', ..]) {
        "it is in UTF-16 with no byte order mark; save it as UTF-8"
    } else {
        DAMAGED
    }
}

fn this_cpu() -> String {
    let mut facts = System::at("/".into()).cpu_facts(&CPU_KEYS);
    facts.sort();
    format!("{}, {}", std::env::consts::ARCH, facts.join(", "))
}

impl Baseline {
    /// Makes one of this machine, with no commands yet.
    pub fn new(conditions: Conditions, columns: &[Column], labels: &[(String, String)]) -> Self {
        let save = |Column { event, .. }: &Column| SavedEvent {
            label: event.label.clone(),
            event: event.source.to_string(),
        };
        Self {
            format: FORMAT.into(),
            version: VERSION,
            cpu: this_cpu(),
            conditions,
            events: columns.iter().map(save).collect(),
            commands: Vec::new(),
            labels: labels.iter().cloned().collect(),
        }
    }

    pub fn to_json(&self) -> Result<String> {
        let mut file = serde_json::to_value(self)?;
        file["checksum"] = checksum(&file).into();
        Ok(format!("{file:#}\n"))
    }

    fn from_json(bytes: &[u8]) -> Result<Self> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let mut file: Value =
            serde_json::from_str(&text).with_context(|| why_unreadable(bytes, &text))?;
        let version = file["version"]
            .as_u64()
            .filter(|_| file["format"] == FORMAT)
            .context(DAMAGED)?;
        ensure!(version == VERSION, "it is of version {version}, and this pmccount reads version {VERSION}; upgrade pmccount");
        let saved = file
            .as_object_mut()
            .and_then(|file| file.remove("checksum"));
        ensure!(
            saved == Some(checksum(&file).into()),
            "a value in it has been edited or damaged, as its checksum shows; restore it, or make another with --save"
        );
        let baseline = Self::deserialize(file).context(DAMAGED)?;
        let events = baseline.events.len();
        let is_part_whole = |part: &Part| {
            [part.totals.len(), part.min.len(), part.max.len()] == [events; 3]
                && !part.calls.is_empty()
        };
        let is_whole = |runs: &Runs| {
            runs.counts.len() == events
                && !runs
                    .counts
                    .iter()
                    .chain(runs.resources.values())
                    .any(Vec::is_empty)
                && runs.parts.iter().all(is_part_whole)
        };
        ensure!(
            !baseline.events.is_empty() && baseline.commands.iter().all(is_whole),
            DAMAGED
        );
        Ok(baseline)
    }

    pub fn load(path: &Path) -> Result<Self> {
        let load = || {
            let mut bytes = Vec::new();
            File::open(path)?
                .take(LONGEST_FILE + 1)
                .read_to_end(&mut bytes)?;
            ensure!(
                bytes.len() as u64 <= LONGEST_FILE,
                "it is over 64 MiB, which no baseline is"
            );
            Self::from_json(&bytes)
        };
        load().with_context(|| format!("cannot use the baseline {}", quoted(path)))
    }

    /// Its events, under their saved labels.
    pub fn selected(&self, catalogue: &Catalogue) -> Result<Vec<Selected>> {
        let select = |SavedEvent { label, event }: &SavedEvent| {
            let found = catalogue.select(&[event], None)?.pop();
            let mut selected = found.context("the baseline has an event with no name")?;
            selected.label = label.clone();
            // The name of a software event has no level, so only its label keeps that.
            if selected.hardware().is_none() && label.ends_with(":u") {
                selected.privilege = Privilege::User;
            }
            Ok(selected)
        };
        self.events.iter().map(select).collect()
    }

    /// The place of the event with this canonical name in each list of counts.
    pub fn position_of(&self, event: &str) -> Option<usize> {
        self.events.iter().position(|saved| saved.event == event)
    }

    /// Checks that it is from the same kind of CPU as `now`, and has each of its events.
    pub fn check_fit(&self, now: &Self) -> Result<()> {
        let [own, other] = [self, now].map(|each| escape(each.cpu.as_bytes()));
        ensure!(own == other, "the baseline is from another CPU ({own}) than these runs ({other}); make one there with --save");
        for SavedEvent { label, event } in &now.events {
            ensure!(
                self.position_of(event).is_some(),
                "the baseline has no count of {}; leave out -e, or make another with --save",
                escape(label.as_bytes())
            );
        }
        Ok(())
    }

    /// Its runs of each of `commands`, which are each a name, if it has one, and a text.
    pub fn references(&self, commands: &[(Option<&str>, &str)]) -> Result<Vec<Option<&Runs>>> {
        let saved = &self.commands;
        let reference = |&(name, text): &(Option<&str>, &str)| {
            let has_name = |runs: &&Runs| name.is_some() && runs.name.as_deref() == name;
            let has_text =
                |runs: &&Runs| runs.command == text && (name.is_none() || runs.name.is_none());
            saved
                .iter()
                .find(has_name)
                .or_else(|| saved.iter().find(has_text))
        };
        let found: Vec<_> = commands.iter().map(reference).collect();
        if saved.iter().any(|runs| runs.name.is_some())
            || commands.iter().any(|(name, _)| name.is_some())
        {
            let titles = saved.iter().take(8).map(|runs| quoted(runs.title()));
            ensure!(
                found.iter().any(Option::is_some),
                "the baseline has none of these commands; give -n one of {}",
                titles.format(", ")
            );
            return Ok(found);
        }
        if saved.len() != commands.len() {
            bail!("commands with no names are matched in order, and the baseline has {} where you gave {}; give as many, or name them with -n", saved.len(), commands.len());
        }
        let is_reordered = found.iter().all(Option::is_some) && commands.iter().all_unique();
        Ok(if is_reordered {
            found
        } else {
            saved.iter().map(Some).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("../../../../tests/release/samples/baseline.json");

    #[test]
    fn the_first_version_opens_whole_however_it_is_laid_out() {
        let mut sorted: serde_json::Value = serde_json::from_str(SAMPLE).unwrap();
        sorted.sort_all_objects();
        let windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
        for bytes in [
            SAMPLE.into(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.into_bytes(),
            sorted.to_string().into_bytes(),
        ] {
            let baseline = Baseline::from_json(&bytes).unwrap();
            let (event, runs) = (
                baseline.position_of("instructions:u").unwrap(),
                &baseline.commands,
            );
            assert_eq!(runs[0].counts[event], [20_037; 3]);
            assert_eq!(runs[1].parts[0].totals[event], [1_999, 1_999, 1_998]);
            assert_eq!(baseline.to_json().unwrap(), SAMPLE);
        }
    }

    #[test]
    fn any_lost_or_changed_character_is_noticed() {
        for (index, character) in SAMPLE
            .char_indices()
            .filter(|(_, character)| !character.is_whitespace())
        {
            let (before, after) = (&SAMPLE[..index], &SAMPLE[index + 1..]);
            let other = if character == '7' { '8' } else { '7' };
            for text in [
                before.to_owned(),
                format!("{before}{after}"),
                format!("{before}{other}{after}"),
            ] {
                assert!(Baseline::from_json(text.as_bytes()).is_err(), "{text}");
            }
        }
    }
}
