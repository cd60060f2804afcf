// SPDX-License-Identifier: GPL-2.0

//! The error for a command that the module has refused.

use crate::{abi::code::Code, events::Labelled};
use rustix::io::Errno;
use std::fmt;

/// A refusal. Callers decide what to do by its code or errno; the sentence is only for the user.
#[derive(Debug)]
pub struct Refused {
    errno: Option<Errno>,
    /// `None` if the reply had no code, or one that a later module has added.
    code: Option<Code>,
    sentence: String,
}

impl Refused {
    /// Parses a reply of the form `refused CODE: SENTENCE`. Any other reply is all sentence.
    pub fn new(errno: Option<Errno>, reply: &str) -> Self {
        let reply = reply.trim();
        let (code, sentence) = reply
            .strip_prefix("refused ")
            .and_then(|rest| rest.split_once(": "))
            .map_or((None, reply), |(code, sentence)| {
                (Code::parse(code), sentence)
            });
        let sentence = match concerns_mode(code) {
            true => with_mode_flag(sentence),
            false => sentence.into(),
        };
        Self {
            errno,
            code,
            sentence,
        }
    }

    /// The code of `error`, if it is a refusal with a known code.
    pub fn code(error: &anyhow::Error) -> Option<Code> {
        error.downcast_ref::<Self>()?.code
    }

    /// If `error` is a refusal that mentions the encoding of one of `events`, adds the event's label.
    pub fn with_labels(mut error: anyhow::Error, events: &[Labelled]) -> anyhow::Error {
        if let Some(Self { sentence, .. }) = error.downcast_mut() {
            let words = || {
                sentence
                    .split(' ')
                    .map(|word| word.trim_end_matches([',', ';']))
            };
            let mentioned = events.iter().find_map(|each| {
                let mut encodings = each
                    .event
                    .parts()
                    .map(|part| each.event.encoding_of(part).to_string());
                let encoding = encodings.find(|encoding| words().any(|word| word == encoding))?;
                (encoding != each.label).then(|| format!(" ({encoding} stands for {each})"))
            });
            sentence.extend(mentioned);
        }
        error
    }

    /// Takes out the remedies that need `--mode`.
    pub(super) fn remove_mode_advice(&mut self) {
        let parts = self.sentence.rsplit_once("; ");
        let Some((cause, remedies)) = parts.filter(|_| concerns_mode(self.code)) else {
            return;
        };
        let mut remedies: Vec<_> = remedies.split(", or ").collect();
        remedies.retain(|remedy| !remedy.contains("--mode"));
        self.sentence = match remedies.is_empty() {
            true => cause.into(),
            false => format!("{cause}; {}", remedies.join(", or ")),
        };
    }

    /// Whether `error` is a refusal with `errno`.
    pub fn is(error: &anyhow::Error, errno: Errno) -> bool {
        error
            .downcast_ref::<Self>()
            .is_some_and(|refused| refused.errno == Some(errno))
    }
}

/// Whether a refusal with this code may advise another mode. None of these quotes the user's text.
fn concerns_mode(code: Option<Code>) -> bool {
    matches!(
        code,
        Some(Code::NeedsSharedMode | Code::NoPerfDriver | Code::OtherMode | Code::PmuBusy)
    )
}

/// Respells the module's option `mode=` as this command's flag `--mode`.
fn with_mode_flag(sentence: &str) -> String {
    let words = sentence
        .split(' ')
        .map(|word| match word.strip_prefix("mode=") {
            Some("") => "--mode".into(),
            Some(value) => format!("--mode {value}"),
            None => word.into(),
        });
    words.collect::<Vec<_>>().join(" ")
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sentence)
    }
}

impl std::error::Error for Refused {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::{
        encoding::Encoding,
        mode::Mode,
        refusal::{Coded, Refusal},
    };

    fn shown(refusal: Refusal) -> String {
        Refused::new(None, &format!("{}\n", Coded(&refusal))).to_string()
    }

    #[test]
    fn a_remedy_names_the_commands_flag() {
        assert_eq!(
            shown(Refusal::OtherMode(Mode::Raw)),
            "the live targets use --mode raw, and all share one mode; leave --mode out, or remove them"
        );
        assert!(shown(Refusal::NoPerfDriver(0)).ends_with("; use --mode auto"));
        for refusal in [
            Refusal::NeedsPerf(Encoding::CYCLES),
            Refusal::PmuRunning(0),
            Refusal::HeldByPerf,
            Refusal::HeldByDriver("init"),
            Refusal::ReservationIneffective,
        ] {
            assert!(shown(refusal).contains("use --mode shared"), "{refusal}");
        }
    }

    #[test]
    fn a_subcommand_without_the_flag_keeps_the_other_remedies() {
        for (refusal, ending) in [
            (Refusal::OtherMode(Mode::Raw), "share one mode; remove them"),
            (Refusal::NoPerfDriver(0), "and shared mode needs one"),
            (Refusal::PmuRunning(0), "of CPU 0; stop it"),
            (
                Refusal::HeldByDriver("init"),
                "holds the PMU; boot with initcall_blacklist=init",
            ),
        ] {
            let mut refused = Refused::new(None, &Coded(&refusal).to_string());
            refused.remove_mode_advice();
            assert!(refused.to_string().ends_with(ending), "{refused}");
        }
    }

    #[test]
    fn only_the_code_decides_what_a_refusal_is() {
        for (reply, code, sentence) in [
            (
                "refused no-pmu: any: words\n",
                Some(Code::NoPmu),
                "any: words",
            ),
            (
                "refused no-program: 'a mode=b'",
                Some(Code::NoProgram),
                "'a mode=b'",
            ),
            ("refused from-the-future: words", None, "words"),
            ("no code: words\n", None, "no code: words"),
        ] {
            let error = Refused::new(None, reply).into();
            assert_eq!(
                (Refused::code(&error), &*error.to_string()),
                (code, sentence)
            );
        }
    }
}
