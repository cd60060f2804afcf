// SPDX-License-Identifier: GPL-2.0

//! Parses events and lists of events, in perf's spellings.

use super::{
    event::{Event, EventList, Kind, Privilege, NAMES, NUMBER},
    refusal::Refusal,
    syntax::{self, is},
    terms::Term,
};

impl EventList {
    /// Parses events separated by commas, and drops duplicates. `terms` are the terms that
    /// `cpu/.../` accepts on this architecture.
    pub(crate) fn parse(text: &[u8], terms: &[Term]) -> Result<Self, Refusal> {
        let mut list = Self::EMPTY;
        for item in syntax::items(text) {
            list.insert(Event::parse(item, terms)?)
                .ok_or(Refusal::TooManyEvents)?;
        }
        Ok(list)
    }
}

impl Event {
    fn parse(text: &[u8], terms: &[Term]) -> Result<Self, Refusal> {
        let unknown = Refusal::UnknownEvent(text.into());
        let (kind, modifiers) = match syntax::split_once(text, b'/') {
            Some((pmu, rest)) if is(pmu, "cpu") => {
                let (list, modifiers) = syntax::split_once(rest, b'/').ok_or(unknown)?;
                let kind = Kind::raw(parse_terms(list, terms)?);
                match modifiers {
                    [] => (kind, None),
                    [b':', letters @ ..] | letters => (kind, Some(letters.trim_ascii())),
                }
            }
            Some(_) => return Err(unknown),
            None => match syntax::split_once(text, b':') {
                Some((name, letters)) => (parse_name(name).ok_or(unknown)?, Some(letters)),
                None => (parse_name(text).ok_or(unknown)?, None),
            },
        };
        let privilege = match modifiers {
            None => Privilege::Both,
            Some(letters) if is(letters, "uk") || is(letters, "ku") => Privilege::Both,
            Some(letters) if is(letters, "u") => Privilege::User,
            Some(letters) if is(letters, "k") => Privilege::Kernel,
            Some(letters) => return Err(Refusal::UnknownModifier(letters.into())),
        };
        Ok(Self { kind, privilege })
    }
}

/// Parses a generic event's name, or a raw code such as `r3f24`.
fn parse_name(text: &[u8]) -> Option<Kind> {
    if let Some(&(_, named)) = NAMES.iter().find(|(name, _)| is(text, name)) {
        return Some(Kind::Named(named));
    }
    match text {
        [b'r' | b'R', code @ ..] => syntax::number(code, 16)
            .filter(|&code| code <= NUMBER.mask())
            .map(Kind::raw),
        _ => None,
    }
}

/// Parses the terms between the slashes of `cpu/.../` into a raw code.
fn parse_terms(list: &[u8], terms: &[Term]) -> Result<u64, Refusal> {
    let mut code = 0;
    let mut used_bits = 0;
    for item in syntax::items(list) {
        let (name, value) = syntax::split_once(item, b'=').unwrap_or((item, b"1"));
        let &(_, bits) = terms
            .iter()
            .chain(&[("config", NUMBER.mask())])
            .find(|(known, _)| is(name, known))
            .ok_or(Refusal::UnknownTerm(name.into()))?;
        if used_bits & bits != 0 {
            return Err(Refusal::Repeated(name.into()));
        }
        used_bits |= bits;
        code |= syntax::number(value, 10)
            .and_then(|value| deposit_bits(value, bits))
            .ok_or(Refusal::BadTermValue(item.into()))?;
    }
    Ok(code)
}

/// Copies the bits of `value`, lowest first, to the positions that are set in `mask`. Returns
/// `None` if `value` has more bits than `mask` has positions.
fn deposit_bits(mut value: u64, mask: u64) -> Option<u64> {
    let mut result = 0;
    for bit in (0..u64::BITS).filter(|bit| mask >> bit & 1 != 0) {
        result |= (value & 1) << bit;
        value >>= 1;
    }
    (value == 0).then_some(result)
}
