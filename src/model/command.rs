// SPDX-License-Identifier: GPL-2.0

//! The commands of `/dev/pmccount`.

use super::{
    event::{EventList, Term},
    limits,
    mode::ModeChoice,
    refusal::Refusal,
    syntax::{self, is},
};
use core::fmt::{self, Display, Formatter};

/// When a target's counting begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Start {
    #[default]
    Now,
    Exec,
}

/// The options of `add`. What is left out comes from the module's parameters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Options {
    pub(crate) events: Option<EventList>,
    pub(crate) children: Option<bool>,
    pub(crate) start: Option<Start>,
    pub(crate) mode: Option<ModeChoice>,
}

/// The name of a result: `1234`, or `1234.2` once its number has been reused twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Name {
    pub(crate) pid: u32,
    pub(crate) age: u32,
}

/// One write to the control device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Command {
    Add(u32, Options),
    Reset(Name),
    Remove(Name),
}

impl Command {
    /// Reads a command. `terms` are those of this architecture's raw events.
    pub(crate) fn parse(text: &[u8], terms: &[Term]) -> Result<Self, Refusal> {
        if text.len() > limits::COMMAND_BYTES {
            return Err(Refusal::LongCommand);
        }
        // C programs often write a string's terminator too.
        let text = text.strip_suffix(b"\0").unwrap_or(text).trim_ascii();
        if text.contains(&b'\n') {
            return Err(Refusal::SeveralLines);
        }
        let mut words = syntax::words(text);
        let mut next = || words.next().unwrap_or_default();
        let command = match next() {
            verb if is(verb, "add") => {
                let pid = parse_pid(next())?;
                return Ok(Self::Add(pid, Options::parse(words, terms)?));
            }
            verb if is(verb, "reset") => Self::Reset(Name::parse(next())?),
            verb if is(verb, "remove") => Self::Remove(Name::parse(next())?),
            verb => return Err(Refusal::UnknownCommand(verb.into())),
        };
        match words.next() {
            Some(extra) => Err(Refusal::ExtraWord(extra.into())),
            None => Ok(command),
        }
    }
}

/// Reads a PID.
pub(crate) fn parse_pid(text: &[u8]) -> Result<u32, Refusal> {
    syntax::digits(text, 10)
        .and_then(|number| u32::try_from(number).ok())
        .filter(|&pid| pid != 0 && i32::try_from(pid).is_ok())
        .ok_or(Refusal::BadPid(text.into()))
}

impl Options {
    fn parse<'a>(words: impl Iterator<Item = &'a [u8]>, terms: &[Term]) -> Result<Self, Refusal> {
        let mut options = Self::default();
        for word in words {
            let unknown = Refusal::UnknownOption(word.into());
            let (key, value) = syntax::split_once(word, b'=').ok_or(unknown)?;
            let repeated = if is(key, "events") {
                let events = EventList::parse(value, terms)?;
                options.events.replace(events).is_some()
            } else if is(key, "mode") {
                options.mode.replace(ModeChoice::parse(value)?).is_some()
            } else if is(key, "children") && matches!(value, b"0" | b"1") {
                options.children.replace(value == b"1").is_some()
            } else if is(key, "start") && is(value, "now") {
                options.start.replace(Start::Now).is_some()
            } else if is(key, "start") && is(value, "exec") {
                options.start.replace(Start::Exec).is_some()
            } else {
                return Err(unknown);
            };
            if repeated {
                return Err(Refusal::Repeated(key.into()));
            }
        }
        Ok(options)
    }
}

impl Name {
    fn parse(text: &[u8]) -> Result<Self, Refusal> {
        let (pid, age) = match syntax::split_once(text, b'.') {
            Some((pid, age)) => (parse_pid(pid), parse_pid(age)),
            None => (parse_pid(text), Ok(0)),
        };
        match (pid, age) {
            (Ok(pid), Ok(age)) => Ok(Self { pid, age }),
            _ => Err(Refusal::BadPid(text.into())),
        }
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.age {
            0 => write!(f, "{}", self.pid),
            age => write!(f, "{}.{age}", self.pid),
        }
    }
}
