// SPDX-License-Identifier: GPL-2.0

//! Parses events and lists of events, in perf's spellings.

use super::{
    core_name::CoreName,
    encoding::{Cache, Encoding, Kind, Privilege, CACHES, NAMES, OPERATIONS, RESULTS},
    event::{Event, EventList, Part, NUMBER},
    refusal::Refusal,
    syntax::{self, is},
    terms::{Term, Word},
};

/// The terms that every architecture has.
const WHOLE_WORDS: &[Term] = &[
    ("config", Word::Config, NUMBER.mask()),
    ("config1", Word::Config1, u64::MAX),
];

impl EventList {
    /// Appends the events in `text`, which are separated by commas, and drops duplicates. `terms`
    /// are the terms that `cpu/.../` accepts on this architecture. `none` is the empty list.
    pub fn parse_into(&mut self, text: &[u8], terms: &[Term]) -> Result<(), Refusal> {
        if is(text.trim_ascii(), "none") {
            return Ok(());
        }
        syntax::items(text).try_for_each(|item| {
            self.insert(&Event::parse(item, terms)?)
                .ok_or(Refusal::TooManyEvents)
        })
    }
}

impl Event {
    /// Parses one event.
    pub fn parse(text: &[u8], terms: &[Term]) -> Result<Self, Refusal> {
        let unknown = Refusal::UnknownEvent(text.into());
        if !text.contains(&b'/') {
            let (name, letters) = syntax::split_once(text, b':').unwrap_or((text, b"uk"));
            return Ok(Self::everywhere(Encoding {
                kind: parse_name(name).ok_or(unknown)?,
                privilege: parse_modifiers(letters)?,
            }));
        }
        let parse_part = |text| {
            let (cores, rest) = syntax::split_once(text, b'/').ok_or(unknown)?;
            let (list, rest) = syntax::split_once(rest, b'/').ok_or(unknown)?;
            let cores = CoreName::new(cores).ok_or(unknown)?;
            let kind = parse_name(list).map_or_else(|| parse_terms(list, terms), Ok)?;
            Ok::<_, Refusal>((Part { cores, kind }, rest))
        };
        let (first, mut rest) = parse_part(text)?;
        let mut event = Self::on(first, Privilege::Both);
        while let Some(more) = rest.strip_prefix(b"+") {
            let part;
            (part, rest) = parse_part(more)?;
            event.add_part(part).ok_or(Refusal::BadPart(part.cores))?;
        }
        if let [b':', letters @ ..] | letters @ [_, ..] = rest {
            event.privilege = parse_modifiers(letters.trim_ascii())?;
        }
        Ok(event)
    }
}

fn parse_modifiers(letters: &[u8]) -> Result<Privilege, Refusal> {
    match letters {
        _ if is(letters, "uk") || is(letters, "ku") => Ok(Privilege::Both),
        _ if is(letters, "u") => Ok(Privilege::User),
        _ if is(letters, "k") => Ok(Privilege::Kernel),
        _ => Err(Refusal::UnknownModifier(letters.into())),
    }
}

/// Parses a generic event's name, or a raw code such as `r3f24`.
pub fn parse_name(text: &[u8]) -> Option<Kind> {
    if let Some(&(_, named)) = NAMES.iter().find(|(name, _)| is(text, name)) {
        return Some(Kind::Named(named));
    }
    match text {
        [b'r' | b'R', code @ ..] => syntax::number(code, 16)
            .filter(|&code| code <= NUMBER.mask())
            .map(Kind::raw),
        _ => parse_cache(text).map(Kind::Cache),
    }
}

/// Parses a cache, followed by an operation and a result in either order. As in perf, the operation
/// is a load and the result is an access unless the name says otherwise.
fn parse_cache(text: &[u8]) -> Option<Cache> {
    let (cache, mut rest) = strip_word(text, &CACHES)?;
    let (mut operation, mut result) = (None, None);
    while let Some(words) = rest.strip_prefix(b"-") {
        let (place, found) = match strip_word(words, &OPERATIONS) {
            Some(found) => (&mut operation, found),
            None => (&mut result, strip_word(words, &RESULTS)?),
        };
        if place.replace(found.0).is_some() {
            return None;
        }
        rest = found.1;
    }
    Cache::new(cache, operation.unwrap_or(0), result == Some(1))
}

/// Finds the row of `table` that has the name with which `text` starts, up to a hyphen or the end.
/// Returns the row's index and the rest of the text.
fn strip_word<'a>(text: &'a [u8], table: &[&[&str]]) -> Option<(usize, &'a [u8])> {
    table.iter().enumerate().find_map(|(row, names)| {
        names.iter().find_map(|name| {
            let (word, rest) = text.split_at_checked(name.len())?;
            (is(word, name) && matches!(rest, [] | [b'-', ..])).then_some((row, rest))
        })
    })
}

/// Parses the terms between the slashes of `cpu/.../` into a raw event.
fn parse_terms(list: &[u8], terms: &[Term]) -> Result<Kind, Refusal> {
    let (mut words, mut used_bits) = ([0; 2], [0; 2]);
    for item in syntax::items(list) {
        let (name, value) = syntax::split_once(item, b'=').unwrap_or((item, b"1"));
        let &(_, word, bits) = terms
            .iter()
            .chain(WHOLE_WORDS)
            .find(|(known, ..)| is(name, known))
            .ok_or(Refusal::UnknownTerm(name.into()))?;
        if used_bits[word as usize] & bits != 0 {
            return Err(Refusal::Repeated(name.into()));
        }
        used_bits[word as usize] |= bits;
        words[word as usize] |= syntax::number(value, 10)
            .and_then(|value| deposit_bits(value, bits))
            .ok_or(Refusal::BadTermValue(item.into()))?;
    }
    Ok(Kind::raw_with(words[0], words[1]))
}

/// Copies the bits of `value`, lowest first, to the positions that are set in `mask`. Returns
/// `None` if `value` has more bits than `mask` has positions.
pub fn deposit_bits(mut value: u64, mask: u64) -> Option<u64> {
    let mut result = 0;
    for bit in (0..u64::BITS).filter(|bit| mask >> bit & 1 != 0) {
        result |= (value & 1) << bit;
        value >>= 1;
    }
    (value == 0).then_some(result)
}
