// SPDX-License-Identifier: GPL-2.0

//! The counts of every run, and the file in which `--save` keeps them. docs/bench.md has its format.

use crate::doctor::System;
use anyhow::{bail, ensure, Context, Result};
use pmccount_client::{
    events::{Catalogue, Selected},
    text::{escape, quoted},
    Column,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{fs::File, io::Read, path::Path};

const FORMAT: &str = "pmccount baseline";
const VERSION: u64 = 1;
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
}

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
}

/// The checksum of an object that has none. It does not depend on the file's layout, which Git or a
/// formatter may change, and it covers the keys that a later release may add.
fn checksum(object: &Value) -> u32 {
    let (mut sorted, mut crc) = (object.clone(), flate2::Crc::new());
    sorted.sort_all_objects();
    crc.update(sorted.to_string().as_bytes());
    crc.sum()
}

fn this_cpu() -> String {
    let mut facts = System::at("/".into()).cpu_facts(&CPU_KEYS);
    facts.sort();
    format!("{}, {}", std::env::consts::ARCH, facts.join(", "))
}

impl Baseline {
    /// Makes one of this machine.
    pub fn new(conditions: Conditions, columns: &[Column], commands: Vec<Runs>) -> Self {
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
            commands,
        }
    }

    pub fn to_json(&self) -> Result<String> {
        let mut file = serde_json::to_value(self)?;
        file["checksum"] = checksum(&file).into();
        Ok(format!("{file:#}\n"))
    }

    fn from_json(text: &str) -> Result<Self> {
        const DAMAGED: &str =
            "it is damaged, or is not a baseline; restore it, or make another with --save";
        let mut file: Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).context(DAMAGED)?;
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
            "{DAMAGED}: its checksum is not that of its contents"
        );
        let baseline = Self::deserialize(file).context(DAMAGED)?;
        let events = baseline.events.len();
        let is_part_whole = |part: &Part| part.totals.len() == events && !part.calls.is_empty();
        let is_whole = |runs: &Runs| {
            runs.counts.len() == events
                && !runs.counts.iter().any(Vec::is_empty)
                && runs.parts.iter().all(is_part_whole)
        };
        ensure!(
            !baseline.events.is_empty() && baseline.commands.iter().all(is_whole),
            DAMAGED
        );
        Ok(baseline)
    }

    /// Reads a baseline that was saved on the same kind of CPU as this machine's.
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
            let (baseline, cpu) = (
                Self::from_json(&String::from_utf8_lossy(&bytes))?,
                this_cpu(),
            );
            ensure!(
                baseline.cpu == cpu,
                "it is from another CPU ({}) than this one ({cpu}); make one here with --save",
                escape(baseline.cpu.as_bytes())
            );
            Ok(baseline)
        };
        load().with_context(|| format!("cannot use the baseline {}", quoted(path)))
    }

    /// Its events, under their saved labels.
    pub fn selected(&self, catalogue: &Catalogue) -> Result<Vec<Selected>> {
        let select = |SavedEvent { label, event }: &SavedEvent| {
            let found = catalogue.select(&[event], None)?.pop();
            Ok(Selected {
                label: label.clone(),
                ..found.context("the baseline has an event with no name")?
            })
        };
        self.events.iter().map(select).collect()
    }

    /// The place of the event with this canonical name in each list of counts.
    pub fn position_of(&self, event: &str) -> Option<usize> {
        self.events.iter().position(|saved| saved.event == event)
    }

    /// Checks that it has a reference for each of `columns` in so many `commands`.
    pub fn check_fit(&self, columns: &[Column], commands: usize) -> Result<()> {
        let saved = self.commands.len();
        ensure!(saved == commands, "commands are matched in order, and the baseline has {saved} where you gave {commands}; give as many, or make another with --save");
        let mut events = columns.iter().map(|column| &column.event);
        match events.find(|event| self.position_of(&event.source.to_string()).is_none()) {
            Some(event) => bail!(
                "the baseline has no count of {event}; leave out -e, or make another with --save"
            ),
            None => Ok(()),
        }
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
        for text in [
            SAMPLE.into(),
            format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n")),
            sorted.to_string(),
        ] {
            let baseline = Baseline::from_json(&text).unwrap();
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
                before.into(),
                format!("{before}{after}"),
                format!("{before}{other}{after}"),
            ] {
                assert!(Baseline::from_json(&text).is_err(), "{text}");
            }
        }
    }
}
