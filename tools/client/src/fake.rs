// SPDX-License-Identifier: GPL-2.0

//! A stand-in for the module, so that programs which use this crate can be tested on any machine.

use crate::{
    abi::{
        command::{Command, Options},
        event::{Event, EventList},
        name::Name,
        refusal::{Coded, Refusal},
        terms::TERMS,
    },
    events::distinct,
    module::Device,
};
use itertools::Itertools;
use std::{collections::HashMap, fs, io, path::PathBuf};

/// A [`Device`] that counts nothing, and reports what it has been told to. It parses commands as the module
/// does, and has the module's refusals.
///
/// ```
/// use pmccount_client::{events, fake::Fake, Job, Meter, Missing, Module, Request};
///
/// # fn main() -> anyhow::Result<()> {
/// let mut fake = Fake::default();
/// fake.totals = "valid no\nreason a test says so".into();
/// let module = Module::with_device(fake)?;
/// let mut meter = Meter::new(&module, Request::new(events::select("cycles")?))?;
/// let result = meter.measure(Job::new(["true"]))?.result;
/// assert!(matches!(result.rows[0].counts[0].value, Err(Missing::Untrusted(_))));
/// assert!(result.totals().is_err());
/// # Ok(())
/// # }
/// ```
pub struct Fake {
    /// How many counters there are, each of which can count any event. The default is 4.
    pub counters: usize,
    /// The canonical names of the events that can't be counted.
    pub unsupported: Vec<String>,
    /// The totals of the first target that is read, of the second, and so on in a cycle, under an event's
    /// canonical name or another key of `<pid>`. An event that is not here counts 1,000.
    pub counts: HashMap<String, Vec<u64>>,
    /// Lines that take the place of the usual ones in `<pid>` and `all.validity`.
    pub totals: String,
    /// The text of `cores`, and of a target's other files under their suffixes, such as `.threads`. A
    /// file that is not here is empty.
    pub files: HashMap<String, String>,
    /// A folder whose files take the place of those in `files`, and which can change meanwhile. There
    /// `.validity` takes the place of `totals`, and `status` can be given too.
    pub folder: Option<PathBuf>,
    /// Whether the descriptor is an unprivileged user's.
    pub is_unprivileged: bool,
    /// The events of each target by its serial, and its place among those that have been read.
    targets: HashMap<u32, (Vec<Event>, Option<usize>)>,
    added: u32,
    read: usize,
}

impl Default for Fake {
    fn default() -> Self {
        Self {
            counters: 4,
            unsupported: Vec::new(),
            counts: HashMap::new(),
            totals: String::new(),
            files: HashMap::new(),
            folder: None,
            is_unprivileged: false,
            targets: HashMap::new(),
            added: 0,
            read: 0,
        }
    }
}

impl Fake {
    fn add(&mut self, subject: String, options: &Options<'_>) -> Result<String, Refusal> {
        let mut events = EventList::EMPTY;
        events.parse_into(options.events.unwrap_or(b"cycles"), TERMS)?;
        if let Some(event) = events
            .iter()
            .find(|event| self.unsupported.contains(&event.to_string()))
        {
            return Err(Refusal::Unsupported(event.first_encoding(), 0));
        }
        let in_use = distinct(self.targets.values().flat_map(|(events, _)| events));
        let new = events
            .iter()
            .filter(|event| !in_use.contains(event))
            .collect_vec();
        let wanted = in_use.len() + new.len();
        match new.last() {
            Some(_) if options.spare == Some(true) && wanted >= self.counters => {
                return Err(Refusal::NoSpareCounter(0))
            }
            Some(event) if wanted > self.counters => {
                return Err(Refusal::CountersTaken(event.first_encoding(), 0))
            }
            _ => {}
        }
        self.added += 1;
        self.targets.insert(self.added, (events.to_vec(), None));
        Ok(format!(" {subject}@{}", self.added))
    }

    fn file(&self, name: &str) -> Option<String> {
        let changing = self
            .folder
            .as_ref()
            .and_then(|folder| fs::read_to_string(folder.join(name)).ok());
        changing.or_else(|| self.files.get(name).cloned())
    }

    fn show(&mut self, name: Name, suffix: &str) -> Result<String, Refusal> {
        let given = self.file(suffix);
        let (events, place) = self
            .targets
            .get_mut(&name.serial)
            .ok_or(Refusal::NoTarget(name))?;
        if suffix != if name.is_all() { ".validity" } else { "" } {
            return Ok(given.unwrap_or_default());
        }
        let place = *place.get_or_insert_with(|| {
            self.read += 1;
            self.read - 1
        });
        let mut text = format!(
            "{}\nvalid yes\nmode shared\n",
            given.as_ref().unwrap_or(&self.totals)
        );
        let others = [
            ("cgroup_serial", 0),
            ("children", 1),
            ("switches", 1),
            ("migrations", 0),
            ("clock", 1_000_000),
            ("page-faults", 2),
            ("major-faults", 0),
            ("peak-memory", 4096),
        ];
        let events = events.iter().map(|event| (event.to_string(), 1000));
        for (key, usual) in events.chain(others.map(|(key, usual)| (key.into(), usual))) {
            let given = self
                .counts
                .get(&key)
                .and_then(|counts| counts.iter().cycle().nth(place));
            text += &format!("{key} {}\n", given.unwrap_or(&usual));
        }
        Ok(text)
    }

    /// What follows `ok` in the reply to `command`.
    fn answer(&mut self, command: &str) -> Result<String, Refusal> {
        Ok(match Command::parse(command.as_bytes())? {
            Command::Version => format!(" {}", env!("CARGO_PKG_VERSION")),
            Command::Access => if self.is_unprivileged { " own" } else { " all" }.into(),
            Command::Add(pid, options) => self.add(pid.to_string(), &options)?,
            Command::AddAll(options) => self.add("all".into(), &options)?,
            Command::Show(name, suffix) => {
                format!("\n{}", self.show(name, &String::from_utf8_lossy(suffix))?)
            }
            Command::ShowCgroupsAfter(name, after) => {
                let table = self.show(name, ".cgroups")?;
                let has_been_read = |line: &&str| match line.split_whitespace().collect_vec()[..] {
                    [_, _, serial, "freed", ..] => {
                        serial.parse().is_ok_and(|serial: u64| serial <= after)
                    }
                    _ => false,
                };
                format!(
                    "\n{}",
                    table.lines().filter(|line| !has_been_read(line)).join("\n")
                )
            }
            Command::ShowCores => format!("\n{}", self.file("cores").unwrap_or_default()),
            Command::ShowStatus => {
                let own = format!("live_targets {}", self.targets.len());
                format!("\n{}", self.file("status").unwrap_or(own))
            }
            Command::Remove(name) => {
                self.targets
                    .remove(&name.serial)
                    .ok_or(Refusal::NoTarget(name))?;
                String::new()
            }
            _ => String::new(),
        })
    }
}

impl Device for Fake {
    fn exchange(&mut self, command: &str) -> io::Result<Vec<u8>> {
        Ok(match self.answer(command) {
            Ok(rest) => format!("ok{rest}").into(),
            Err(refusal) => Coded(&refusal).to_string().into(),
        })
    }
}
