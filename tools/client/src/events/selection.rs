// SPDX-License-Identifier: GPL-2.0

//! The whole of perf's syntax for `-e`: groups, `name=`, modifiers and software events.
//!
//! This file takes those apart, and leaves each hardware event's own name to the [`Catalogue`].

use super::{
    catalogue::Catalogue,
    resolver::Foreign,
    software::{Software, SOFTWARE_NAMES},
};
use crate::{
    abi::{encoding::Privilege, event::Event, refusal::Refusal},
    text::{escape, quoted},
};
use anyhow::{anyhow, bail, ensure, Context, Result};
use std::{fmt, path::Path};

/// The most events that one command line may have.
const MOST_SELECTED: usize = 256;

/// The error for an event that can't be read, which is a mistake of usage.
#[derive(Debug)]
pub struct BadEvent(pub String);

impl fmt::Display for BadEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadEvent {}

/// Events that this machine does not know, each as it was typed and with the reason.
pub type Unknown = Vec<(String, BadEvent)>;

/// Where a count comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// A counter of the PMU.
    Hardware(Event),
    /// The kernel's own figures.
    Software(Software),
}

impl fmt::Display for Source {
    /// Writes the canonical name, which is read as the same source again.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hardware(event) => event.fmt(f),
            Self::Software(event) => {
                let entry = SOFTWARE_NAMES.iter().find(|(_, own)| own == event);
                f.write_str(entry.map_or("", |(names, _)| names[0]))
            }
        }
    }
}

/// One event of a list. It is displayed as its label.
#[derive(Clone, Debug, PartialEq)]
pub struct Selected {
    /// Its name in reports: what was typed, with the privilege level that its group or the caller has added.
    pub label: String,
    /// Its name in perf's reports, which add nothing.
    pub typed: String,
    /// The letters of its own modifiers and its group's.
    pub modifiers: String,
    /// The levels that it or the caller has asked for. A software event's count may not keep to them.
    pub privilege: Privilege,
    /// What is counted. Two events with one source take one counter.
    pub source: Source,
    /// Events with the same number are counted together or not at all.
    pub group: usize,
    /// Whether it is left out if it can't be counted, or would take a CPU's last free general counter.
    /// Otherwise it may take that counter, and the request fails without it.
    pub is_optional: bool,
}

impl Selected {
    /// The hardware event, if this is one.
    pub fn hardware(&self) -> Option<Event> {
        match self.source {
            Source::Hardware(event) => Some(event),
            Source::Software(_) => None,
        }
    }
}

impl From<Event> for Selected {
    /// Labels an event with its canonical name.
    fn from(event: Event) -> Self {
        Self {
            label: event.to_string(),
            typed: event.to_string(),
            modifiers: event.privilege.letter().into(),
            privilege: event.privilege,
            source: Source::Hardware(event),
            group: 0,
            is_optional: false,
        }
    }
}

impl fmt::Display for Selected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.label)
    }
}

/// Reads a list of events for this machine, as `perf stat -e` does.
pub fn select(list: &str) -> Result<Vec<Selected>, BadEvent> {
    Catalogue::read().select(&[list], None)
}

/// Takes out the white space around each separator.
fn tidied(event: &str) -> String {
    const SEPARATORS: [char; 5] = ['/', ',', '=', ':', '+'];
    let trim = |word: &str| match word.strip_suffix(SEPARATORS) {
        Some(start) => format!("{}{}", start.trim_ascii(), &word[start.len()..]),
        None => word.trim_ascii().into(),
    };
    event.split_inclusive(SEPARATORS).map(trim).collect()
}

/// Splits `text` at each comma that is outside slashes, braces and quotes.
fn split_list(text: &str) -> Vec<&str> {
    let (mut is_in_terms, mut is_quoted, mut depth) = (false, false, 0);
    let is_separator = |character| {
        match character {
            '\'' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '/' => is_in_terms = !is_in_terms,
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
        character == ',' && !is_in_terms && !is_quoted && depth == 0
    };
    text.split(is_separator).map(str::trim_ascii).collect()
}

/// Splits an event from its modifiers, if it has any.
fn split_modifiers(text: &str) -> (&str, Option<&str>) {
    let (event, letters) = match text.rfind('/') {
        Some(slash) => text.split_at(slash + 1),
        None => text.split_at(text.find(':').unwrap_or(text.len())),
    };
    let letters = letters.trim_ascii();
    let letters =
        (!letters.is_empty()).then(|| letters.strip_prefix(':').unwrap_or(letters).trim_ascii());
    (event.trim_ascii(), letters)
}

/// Takes the term `name=` out of `event`. Returns what is left, and the term's value.
fn take_name(event: &str) -> (String, Option<&str>) {
    let Some((head, list)) = event
        .strip_suffix('/')
        .and_then(|event| event.split_once('/'))
    else {
        return (event.into(), None);
    };
    fn name_in(term: &str) -> Option<&str> {
        let (key, value) = term.split_once('=')?;
        (key.trim_ascii() == "name").then(|| value.trim_ascii().trim_matches('\''))
    }
    let terms = split_list(list);
    let others: Vec<_> = terms
        .iter()
        .copied()
        .filter(|term| name_in(term).is_none())
        .collect();
    (
        format!("{head}/{}/", others.join(",")),
        terms.into_iter().find_map(name_in),
    )
}

/// The name by which `event` would be a software event.
fn software_name(event: &str) -> String {
    let name = event.to_ascii_lowercase();
    let in_pmu = ["software/", "tool/"]
        .iter()
        .find_map(|pmu| name.strip_prefix(pmu));
    in_pmu.unwrap_or(&name).trim_end_matches('/').into()
}

/// The privilege levels that the modifiers `letters` select.
fn privilege_of(letters: &str) -> Result<Privilege> {
    let has = |wanted: &str| letters.contains(|letter| wanted.contains(letter));
    // The rest are about sampling, or about how perf shares out the counters.
    if !letters
        .chars()
        .all(|letter| "uUkKhGHIpPSDWeb".contains(letter))
    {
        bail!("{}", Refusal::UnknownModifier(letters.as_bytes().into()));
    }
    ensure!(
        has("G") == has("H"),
        "pmccount cannot tell a virtual machine's guest from its host, as the modifiers G and H do; use \
         perf itself for them"
    );
    Ok(match (has("uU"), has("kK")) {
        (true, false) => Privilege::User,
        (false, true) => Privilege::Kernel,
        (false, false) if has("h") => {
            bail!("the modifier h counts the hypervisor alone, which pmccount can't; add u or k")
        }
        _ => Privilege::Both,
    })
}

/// Puts the modifiers `letters` after `event`.
fn with_modifiers(event: &str, letters: &str) -> String {
    let needs_colon = !letters.is_empty() && !event.ends_with('/');
    format!("{event}{}{letters}", if needs_colon { ":" } else { "" })
}

impl Catalogue {
    /// Reads each of `lists`. With `forced`, every event is counted at those privilege levels.
    pub fn select(
        &self,
        lists: &[impl AsRef<str>],
        forced: Option<Privilege>,
    ) -> Result<Vec<Selected>, BadEvent> {
        let (selected, foreign) = self.select_known(lists, forced)?;
        match foreign.into_iter().next() {
            Some((_, why)) => Err(why),
            None => Ok(selected),
        }
    }

    /// The same for lists that are meant for many machines. An event or a group that only another CPU can
    /// have is returned apart, as it was typed and with the reason.
    pub fn select_known(
        &self,
        lists: &[impl AsRef<str>],
        forced: Option<Privilege>,
    ) -> Result<(Vec<Selected>, Unknown), BadEvent> {
        let (mut selected, mut foreign) = (Vec::new(), Vec::new());
        let items = lists.iter().flat_map(|list| split_list(list.as_ref()));
        for (group, item) in items.enumerate() {
            match self.group(item, forced) {
                Ok(members) => selected.extend(
                    members
                        .into_iter()
                        .map(|member| Selected { group, ..member }),
                ),
                Err(error) if error.is::<Foreign>() => {
                    foreign.push((tidied(item), BadEvent(error.to_string())))
                }
                Err(error) => return Err(BadEvent(format!("{error:#}"))),
            }
            if selected.len() + foreign.len() > MOST_SELECTED {
                return Err(BadEvent(format!(
                    "more than {MOST_SELECTED} events; give fewer"
                )));
            }
        }
        Ok((selected, foreign))
    }

    /// Reads one event, or a group such as `{cycles,instructions}:u`.
    fn group(&self, text: &str, forced: Option<Privilege>) -> Result<Vec<Selected>> {
        let Some((_, rest)) = text.split_once('{').filter(|(name, _)| !name.contains('/')) else {
            return Ok(vec![self.event(text, "", forced)?]);
        };
        let unclosed = || format!("the group {} lacks its closing }}", quoted(text));
        let (members, letters) = rest.rsplit_once('}').with_context(unclosed)?;
        let letters = letters.trim_ascii().trim_start_matches(':').trim_ascii();
        let members = split_list(members).into_iter();
        members
            .map(|member| self.event(member, letters, forced))
            .collect()
    }

    fn event(
        &self,
        typed: &str,
        group_letters: &str,
        forced: Option<Privilege>,
    ) -> Result<Selected> {
        let (event, letters) = split_modifiers(typed);
        ensure!(
            letters != Some(""),
            "{}",
            Refusal::UnknownModifier([].as_slice().into())
        );
        let letters = letters.unwrap_or_default();
        let modifiers = format!("{letters}{group_letters}");
        let own_privilege = privilege_of(&modifiers).map_err(|error| {
            if Path::new("/sys/kernel/tracing/events")
                .join(event)
                .join(letters)
                .exists()
            {
                return anyhow!(
                    "{} is a tracepoint, and pmccount counts none; use perf itself for it",
                    quoted(typed)
                );
            }
            error
        })?;
        let privilege = forced.unwrap_or(own_privilege);
        let (event, name) = take_name(event);
        let (event, typed) = (tidied(&event), tidied(typed));
        let with_levels = with_modifiers(&event, privilege.letter());
        let source = match Software::find(&software_name(&event), privilege) {
            Some(found) => {
                Source::Software(found.map_err(|why| anyhow!("cannot count {typed}: {why}"))?)
            }
            None => Source::Hardware(self.resolve(&with_levels)?),
        };
        let label = match forced {
            Some(_) => with_levels,
            None if group_letters.is_empty() => typed.clone(),
            None => with_modifiers(&event, &modifiers),
        };
        let name = name.map(|name| escape(name.as_bytes()));
        Ok(Selected {
            label: name.clone().unwrap_or(label),
            typed: name.unwrap_or(typed),
            modifiers,
            privilege,
            source,
            group: 0,
            is_optional: false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::Pmus;

    /// Each event of `list` as `group label typed source`, or the error.
    fn read(list: &str, forced: Option<Privilege>) -> String {
        let catalogue = Catalogue::new(Pmus::new(Vec::new(), Vec::new()), || Ok(Vec::new()));
        let show = |each: Selected| match each.source {
            Source::Hardware(event) => {
                format!("{} {} {} {event}", each.group, each.label, each.typed)
            }
            Source::Software(event) => {
                format!("{} {} {} {event:?}", each.group, each.label, each.typed)
            }
        };
        match catalogue.select(&[list], forced) {
            Ok(selected) => selected
                .into_iter()
                .map(show)
                .collect::<Vec<_>>()
                .join("; "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn groups_names_and_modifiers_are_read_as_perf_reads_them() {
        for (list, expected) in [
            (
                "{cpu-cycles, instructions:k}:u",
                "0 cpu-cycles:u cpu-cycles cycles:u; 0 instructions:ku instructions:k instructions",
            ),
            (
                "CPU-cycles:KU, r00c0",
                "0 CPU-cycles:KU CPU-cycles:KU cycles; 1 r00c0 r00c0 rc0",
            ),
            ("cpu / event = 1 / u", "0 cpu/event=1/u cpu/event=1/u r1:u"),
            ("cycles:ppu", "0 cycles:ppu cycles:ppu cycles:u"),
            ("r5:\t\nb", "0 r5:b r5:b r5"),
            ("cpu/event=0xc0,name=retired/k", "0 retired retired rc0:k"),
            ("cpu/name='a,b',event=1/", "0 a,b a,b r1"),
            ("cpu/event=1,name='=1+1'/", r"0 \x3d1+1 \x3d1+1 r1"),
            (
                "cs:u,software/faults/",
                "0 cs:u cs:u Nothing; 1 software/faults/ software/faults/ Faults",
            ),
            ("Task-Clock/name=t/", "0 t t Clock"),
        ] {
            assert_eq!(read(list, None), expected);
        }
        assert_eq!(
            read("cycles:k", Some(Privilege::User)),
            "0 cycles:u cycles:k cycles:u"
        );
    }

    #[test]
    fn what_would_change_a_counts_meaning_is_refused() {
        for (list, words) in [
            ("cycles:G", "guest from its host"),
            ("{cycles}:uH", "guest from its host"),
            ("cycles:h", "hypervisor alone"),
            ("faults:k", "leave out :k"),
            ("cycles:z", "unknown event modifier 'z'"),
            ("cycles:", "unknown event modifier ''"),
            ("{cycles", "closing }"),
            ("cycles,", "unknown event ''"),
            (&["cycles"; 257].join(","), "more than 256 events"),
        ] {
            assert!(read(list, None).contains(words), "{}", read(list, None));
        }
    }
}
