// SPDX-License-Identifier: GPL-2.0

//! The commands that can be written to `/dev/pmccount`, and their parser.

use super::{
    limits,
    mode::Mode,
    mode_choice::ModeChoice,
    name::Name,
    refusal::Refusal,
    site::Site,
    syntax::{self, is},
};

/// When a target's counting begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Now,
    Exec,
    /// At the first `resume`.
    Paused,
}

/// The options of `add`. `None` means that the option was not given, so its default applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options<'a> {
    /// The text of the list, which is for `EventList::parse_into`.
    pub events: Option<&'a [u8]>,
    pub children: Option<bool>,
    pub threads: Option<bool>,
    pub details: Option<bool>,
    pub regions: Option<bool>,
    /// Whether `irq` is `split`, and not `include`.
    pub splits_interrupts: Option<bool>,
    pub start: Option<Start>,
    pub mode: Option<ModeChoice>,
    /// The mode that `auto` tries first.
    pub prefer: Option<Mode>,
    pub period: Option<u64>,
    pub owned: Option<bool>,
    /// Whether the target must leave each CPU a free general counter.
    pub spare: Option<bool>,
}

/// The options of `trace on`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LogOptions {
    /// The size of each CPU's ring buffer, in KiB.
    pub kib: Option<u32>,
    pub owned: Option<bool>,
}

/// One write to the control device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command<'a> {
    /// `add PID`.
    Add(u32, Options<'a>),
    AddAll(Options<'a>),
    Reset(Name),
    Pause(Name),
    Resume(Name),
    Remove(Name),
    TraceOn(LogOptions),
    TraceOff,
    /// `probe NAME NUMBER SITES PATH`. The function's number has been made an index, and every item
    /// of the list is one that [`Site::list`] accepts.
    Probe(Name, usize, &'a [u8], &'a [u8]),
    /// `show FILE`, for the file of a target with this suffix.
    Show(Name, &'a [u8]),
    /// `show NAME.cgroups after=N`.
    ShowCgroupsAfter(Name, u64),
    /// `show cores`.
    ShowCores,
    /// `show status`.
    ShowStatus,
    /// `show trace` or `show trace.bin`, which takes records out of the log.
    ShowLog {
        is_binary: bool,
    },
    /// `version`: asks for the module's release.
    Version,
    /// `access`: asks whether this descriptor is an unprivileged user's.
    Access,
    /// `codes on` or `codes off`: whether this descriptor's refusals start with their code.
    Codes(bool),
    /// `quiet on` or `quiet off`: whether this descriptor's commands stay out of the kernel log.
    Quiet(bool),
    /// `check`: checks the counters of each CPU that has run a target since its last check.
    Check,
}

impl<'a> Command<'a> {
    /// Parses a command.
    pub fn parse(text: &'a [u8]) -> Result<Self, Refusal> {
        if text.len() > limits::COMMAND_BYTES {
            return Err(Refusal::LongCommand);
        }
        // C programs often write the string's terminating NUL too.
        let text = text.strip_suffix(b"\0").unwrap_or(text).trim_ascii();
        if text.contains(&b'\n') {
            return Err(Refusal::SeveralLines);
        }
        let ((first, rest), mut words) = (syntax::first_word(text), syntax::words(text));
        let mut next = || words.next().unwrap_or_default();
        let command = match next() {
            verb if is(verb, "add") => {
                let subject = next();
                if !is(subject, "all") {
                    return Ok(Self::Add(parse_pid(subject)?, Options::parse(words)?));
                }
                let options = Options::parse(words)?;
                return match (
                    options.children.or(options.threads).or(options.regions),
                    options.start,
                ) {
                    (None, None | Some(Start::Paused)) => Ok(Self::AddAll(options)),
                    _ => Err(Refusal::NotForAll),
                };
            }
            verb if is(verb, "trace") => match next() {
                word if is(word, "on") => return LogOptions::parse(words).map(Self::TraceOn),
                word if is(word, "off") => Self::TraceOff,
                word => return Err(Refusal::BadTrace(word.into())),
            },
            _ if is(first, "probe") => return parse_probe(text),
            _ if is(first, "show") => return parse_show(rest),
            verb if is(verb, "version") => Self::Version,
            verb if is(verb, "access") => Self::Access,
            verb if is(verb, "codes") => Self::Codes(parse_switch("codes", next())?),
            verb if is(verb, "quiet") => Self::Quiet(parse_switch("quiet", next())?),
            verb if is(verb, "check") => Self::Check,
            verb if is(verb, "reset") => Self::Reset(Name::parse(next())?),
            verb if is(verb, "pause") => Self::Pause(Name::parse(next())?),
            verb if is(verb, "resume") => Self::Resume(Name::parse(next())?),
            verb if is(verb, "remove") => Self::Remove(Name::parse(next())?),
            verb => return Err(Refusal::UnknownCommand(verb.into())),
        };
        match words.next() {
            Some(extra) => Err(Refusal::ExtraWord(extra.into())),
            None => Ok(command),
        }
    }
}

/// Parses the `on` or `off` after the command `verb`.
fn parse_switch(verb: &'static str, word: &[u8]) -> Result<bool, Refusal> {
    match is(word, "on") || is(word, "off") {
        true => Ok(is(word, "on")),
        false => Err(Refusal::BadSwitch(verb, word.into())),
    }
}

/// Parses the `0` or `1` of a boolean option.
fn parse_flag(value: &[u8]) -> Option<bool> {
    matches!(value, b"0" | b"1").then(|| value == b"1")
}

impl LogOptions {
    fn parse<'a>(words: impl Iterator<Item = &'a [u8]>) -> Result<Self, Refusal> {
        let mut options = Self::default();
        for word in words {
            let bad = Refusal::BadTrace(word.into());
            let (key, value) = syntax::split_once(word, b'=').ok_or(bad)?;
            let repeated = if is(key, "size") {
                let kib = syntax::digits(value, 10)
                    .filter(|kib| (1..=limits::RING_KIB.into()).contains(kib));
                options.kib.replace(kib.ok_or(bad)? as u32).is_some()
            } else if is(key, "owned") {
                options
                    .owned
                    .replace(parse_flag(value).ok_or(bad)?)
                    .is_some()
            } else {
                return Err(bad);
            };
            if repeated {
                return Err(Refusal::Repeated(key.into()));
            }
        }
        Ok(options)
    }
}

/// Parses a whole `probe` command. The path is the rest of the line, so it needs no quoting.
fn parse_probe(text: &[u8]) -> Result<Command<'_>, Refusal> {
    let (name, rest) = syntax::first_word(syntax::first_word(text).1);
    let (number, rest) = syntax::first_word(rest);
    let (sites, path) = syntax::first_word(rest);
    let name = Name::parse(name)?;
    let number =
        syntax::digits(number, 10).filter(|number| (1..=limits::FUNCTIONS as u64).contains(number));
    let is_whole =
        Site::list(sites).all(|site| site.is_some()) && !path.is_empty() && !path.contains(&0);
    match number {
        _ if name.is_all() => Err(Refusal::NotForAll),
        Some(number) if is_whole => Ok(Command::Probe(name, number as usize - 1, sites, path)),
        _ => Err(Refusal::BadProbe),
    }
}

/// Parses the file's name after `show`. A suffix starts with a dot and a letter.
fn parse_show(file: &[u8]) -> Result<Command<'_>, Refusal> {
    if is(file, "cores") {
        return Ok(Command::ShowCores);
    }
    if is(file, "status") {
        return Ok(Command::ShowStatus);
    }
    if is(file, "trace") || is(file, "trace.bin") {
        let is_binary = is(file, "trace.bin");
        return Ok(Command::ShowLog { is_binary });
    }
    let starts_suffix = |pair: &[u8]| pair[0] == b'.' && pair[1].is_ascii_alphabetic();
    let dot = file.windows(2).position(starts_suffix);
    let (name, suffix) = file.split_at(dot.unwrap_or(file.len()));
    let name = Name::parse(name).map_err(|_| Refusal::BadFile(file.into()))?;
    let (suffix, option) = syntax::first_word(suffix);
    if option.is_empty() {
        return Ok(Command::Show(name, suffix));
    }
    match syntax::split_once(option, b'=') {
        Some((key, value)) if is(suffix, ".cgroups") && is(key, "after") => {
            let after = syntax::digits(value, 10).ok_or(Refusal::BadFile(file.into()))?;
            Ok(Command::ShowCgroupsAfter(name, after))
        }
        _ => Err(Refusal::BadFile(file.into())),
    }
}

/// Parses a PID: a positive decimal number that fits a `pid_t`.
pub fn parse_pid(text: &[u8]) -> Result<u32, Refusal> {
    syntax::digits(text, 10)
        .and_then(|number| u32::try_from(number).ok())
        .filter(|&pid| pid != 0 && i32::try_from(pid).is_ok())
        .ok_or(Refusal::BadPid(text.into()))
}

impl<'a> Options<'a> {
    /// The boolean option that is called `key`, if there is one.
    fn flag(&mut self, key: &[u8]) -> Option<&mut Option<bool>> {
        let flags = [
            ("children", &mut self.children),
            ("threads", &mut self.threads),
            ("details", &mut self.details),
            ("regions", &mut self.regions),
            ("owned", &mut self.owned),
            ("spare", &mut self.spare),
        ];
        flags
            .into_iter()
            .find_map(|(name, flag)| is(key, name).then_some(flag))
    }

    fn parse(words: impl Iterator<Item = &'a [u8]>) -> Result<Self, Refusal> {
        let mut options = Self::default();
        for word in words {
            let unknown = Refusal::UnknownOption(word.into());
            let (key, value) = syntax::split_once(word, b'=').ok_or(unknown)?;
            let repeated = if is(key, "events") {
                options.events.replace(value).is_some()
            } else if is(key, "mode") {
                options.mode.replace(ModeChoice::parse(value)?).is_some()
            } else if is(key, "prefer") {
                let mode = Mode::parse(value).ok_or(unknown)?;
                options.prefer.replace(mode).is_some()
            } else if is(key, "period") {
                let period = syntax::digits(value, 10).filter(|&period| period <= limits::PERIOD);
                options
                    .period
                    .replace(period.ok_or(Refusal::BadPeriod)?)
                    .is_some()
            } else if let Some(flag) = options.flag(key) {
                flag.replace(parse_flag(value).ok_or(unknown)?).is_some()
            } else if is(key, "irq") && (is(value, "split") || is(value, "include")) {
                options
                    .splits_interrupts
                    .replace(is(value, "split"))
                    .is_some()
            } else if is(key, "start") {
                let starts = [
                    ("now", Start::Now),
                    ("exec", Start::Exec),
                    ("paused", Start::Paused),
                ];
                let found = starts.into_iter().find(|(name, _)| is(value, name));
                options.start.replace(found.ok_or(unknown)?.1).is_some()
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
    /// Parses `1234`, `1234.2`, `1234@7`, `all` or `all@7`.
    fn parse(text: &[u8]) -> Result<Self, Refusal> {
        let subject = |text| {
            if is(text, "all") {
                Ok(0)
            } else {
                parse_pid(text)
            }
        };
        let (pid, age, serial) = match (
            syntax::split_once(text, b'.'),
            syntax::split_once(text, b'@'),
        ) {
            (Some((pid, age)), _) => (parse_pid(pid), parse_pid(age), Ok(0)),
            (_, Some((pid, serial))) => (subject(pid), Ok(0), parse_pid(serial)),
            _ => (subject(text), Ok(0), Ok(0)),
        };
        match (pid, age, serial) {
            (Ok(pid), Ok(age), Ok(serial)) => Ok(Self { pid, age, serial }),
            _ => Err(Refusal::BadPid(text.into())),
        }
    }
}
