// SPDX-License-Identifier: GPL-2.0

//! The whole of perf's syntax for `stat -e`: groups, `name=`, modifiers and software events.
//!
//! This file takes those apart, and leaves each hardware event's own name to the [`Resolver`].

use super::{
    resolver::{BadEvent, Resolver},
    software::Software,
};
use crate::{
    abi::{encoding::Privilege, event::Event, refusal::Refusal},
    text::{escape, quoted},
};
use anyhow::{anyhow, bail, ensure, Context, Result};
use std::path::Path;

/// The most events that one command line may have.
const MOST_SELECTED: usize = 256;

/// Where a count comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Hardware(Event),
    Software(Software),
    /// A software event that can't be counted, for this reason.
    Unavailable(&'static str),
}

/// One event of a command line.
#[derive(Clone, Debug, PartialEq)]
pub struct Selected {
    /// The event's name in pmccount's own reports.
    pub label: String,
    /// Its name in perf's.
    pub typed: String,
    pub source: Source,
    /// Events with the same number are counted together or not at all.
    pub group: usize,
}

/// Reads lists of events.
pub struct Selector<'a> {
    pub resolver: Resolver<'a>,
    /// The levels that `--all-user` or `--all-kernel` gives every event.
    pub forced: Option<Privilege>,
    /// Whether whole CPUs are counted, with their idle time and their guests.
    pub counts_cpus: bool,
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

impl Selector<'_> {
    /// Reads each `-e` in `lists`.
    pub fn select(&self, lists: &[String]) -> Result<Vec<Selected>, BadEvent> {
        let items = lists.iter().flat_map(|list| split_list(list));
        let groups = items
            .enumerate()
            .map(|(group, item)| self.group(item, group));
        let selected = groups.collect::<Result<Vec<_>>>().and_then(|groups| {
            let selected = groups.concat();
            ensure!(
                selected.len() <= MOST_SELECTED,
                "more than {MOST_SELECTED} events; give fewer"
            );
            Ok(selected)
        });
        selected.map_err(|error| BadEvent(format!("{error:#}")))
    }

    /// Reads one event, or a group such as `{cycles,instructions}:u`.
    fn group(&self, text: &str, group: usize) -> Result<Vec<Selected>> {
        let Some((_, rest)) = text.split_once('{').filter(|(name, _)| !name.contains('/')) else {
            return Ok(vec![self.event(text, "", group)?]);
        };
        let unclosed = || format!("the group {} lacks its closing }}", quoted(text));
        let (members, letters) = rest.rsplit_once('}').with_context(unclosed)?;
        let letters = letters.trim_ascii().trim_start_matches(':');
        split_list(members)
            .into_iter()
            .map(|member| self.event(member, letters, group))
            .collect()
    }

    /// The privilege levels that the modifiers `letters` select.
    fn privilege(&self, letters: &str) -> Result<Privilege> {
        let has = |wanted: &str| letters.contains(|letter| wanted.contains(letter));
        // The rest are about sampling, or about how perf shares out the counters.
        if !letters
            .chars()
            .all(|letter| "uUkKhGHIpPSDWeb".contains(letter))
        {
            bail!("{}", Refusal::UnknownModifier(letters.as_bytes().into()));
        }
        ensure!(
            !has("G") || has("H"),
            "the modifier G counts guests alone, which pmccount can't; use perf itself for it"
        );
        let leaves_out_part_of_a_cpu = has("I") || has("H") && !has("G");
        ensure!(
            !(self.counts_cpus && leaves_out_part_of_a_cpu),
            "a CPU's count includes its idle time and its guests, so leave out the modifiers I and H"
        );
        Ok(self.forced.unwrap_or(match (has("uU"), has("kK")) {
            (true, false) => Privilege::User,
            (false, true) => Privilege::Kernel,
            (false, false) if has("h") => bail!(
                "the modifier h counts the hypervisor alone, which pmccount can't; add u or k"
            ),
            _ => Privilege::Both,
        }))
    }

    fn event(&self, typed: &str, group_letters: &str, group: usize) -> Result<Selected> {
        let (event, letters) = split_modifiers(typed);
        ensure!(
            letters != Some(""),
            "{}",
            Refusal::UnknownModifier([].as_slice().into())
        );
        let letters = letters.unwrap_or_default();
        let privilege = self
            .privilege(&format!("{letters}{group_letters}"))
            .map_err(|error| {
                match Path::new("/sys/kernel/tracing/events")
                    .join(event)
                    .join(letters)
                    .exists()
                {
                    true => anyhow!(
                        "{} is a tracepoint, and pmccount counts none; use perf itself for it",
                        quoted(typed)
                    ),
                    false => error,
                }
            })?;
        let (event, name) = take_name(event);
        let with_levels = match (privilege.letter(), event.ends_with('/')) {
            (letter @ "", _) | (letter, true) => format!("{event}{letter}"),
            (letter, false) => format!("{event}:{letter}"),
        };
        let (label, source) = match Software::find(&software_name(&event), privilege) {
            Some(found) => (
                with_levels,
                found.map_or_else(Source::Unavailable, Source::Software),
            ),
            None => {
                let found = self.resolver.event(&with_levels)?;
                (found.label, Source::Hardware(found.event))
            }
        };
        let name = name.map(|name| escape(name.as_bytes()));
        let has_other_modifiers = letters.contains(|letter| !"uUkK".contains(letter));
        // A tab or a newline may stand beside a separator, and must not split a line of the report.
        let typed = typed.replace(char::is_control, "");
        let label = if has_other_modifiers && self.forced.is_none() {
            typed.clone()
        } else {
            label
        };
        Ok(Selected {
            label: name.clone().unwrap_or(label),
            typed: name.unwrap_or(typed),
            source,
            group,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::{Catalogue, Pmus};

    /// Each event of `list` as `group label typed source`, or the error.
    fn read(list: &str, forced: Option<Privilege>) -> String {
        let catalogue = Catalogue::new(Pmus::read_from(Path::new("/nowhere")), || Ok(Vec::new()));
        let selector = Selector {
            resolver: Resolver(&catalogue),
            forced,
            counts_cpus: true,
        };
        let show = |each: Selected| match each.source {
            Source::Hardware(event) => {
                format!("{} {} {} {event}", each.group, each.label, each.typed)
            }
            other => format!("{} {} {} {other:?}", each.group, each.label, each.typed),
        };
        match selector.select(&[list.into()]) {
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
            ("{cpu-cycles, instructions:k}:u,r00c0", "0 cycles:u cpu-cycles cycles:u; 0 instructions instructions:k instructions; 1 rc0 r00c0 rc0"),
            ("cycles:ppu", "0 cycles:ppu cycles:ppu cycles:u"),
            ("r5:\t\nb", "0 r5:b r5:b r5"),
            ("cpu/event=0xc0,name=retired/k", "0 retired retired rc0:k"),
            ("cpu/name='a,b',event=1/", "0 a,b a,b r1"),
            ("cpu/event=1,name='=1+1'/", r"0 \x3d1+1 \x3d1+1 r1"),
            ("cs:u,software/faults/", "0 cs:u cs:u Software(Nothing); 1 software/faults/ software/faults/ Software(Faults)"),
            ("Task-Clock/name=t/", "0 t t Software(Clock)"),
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
            ("cycles:G", "guests alone"),
            ("cycles:h", "hypervisor alone"),
            ("cycles:I", "idle time"),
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
