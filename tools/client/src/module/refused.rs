// SPDX-License-Identifier: GPL-2.0

//! The error for a command that the module has refused, and the one way to judge it.

use crate::abi::{code::Code, refusal::Refusal};
use std::fmt;

/// A refusal from the module.
#[derive(Debug)]
pub struct Refused {
    /// `None` for a code that a later module has added.
    pub code: Option<Code>,
    /// The cause and the remedy, which are only for people.
    pub sentence: String,
}

/// What a refusal means to a caller, who can react alike to all that have one cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// This machine can't count the event, or can't in this mode.
    Unsupported,
    /// There are more events than counters that may be taken.
    NoRoom,
    /// Something else has the PMU or the switch log, or has chosen another mode.
    Busy,
    /// A counter is there, and does not count.
    NotCounting,
    /// The task or the target has gone, or has no such file.
    Gone,
    /// Any other refusal.
    Other,
}

impl Cause {
    /// The cause of `error`, if that is a refusal.
    ///
    /// ```
    /// # use pmccount_client::{events, fake::Fake, Cause, Meter, Module, Request};
    /// # let module = Module::with_device(Fake::default()).unwrap();
    /// // This CPU has four counters.
    /// let request = Request::new(events::select("r1,r2,r3,r4,r5").unwrap());
    /// let error = Meter::new(&module, request).unwrap().start().err().unwrap();
    /// assert_eq!(Cause::of(&error), Some(Cause::NoRoom));
    /// ```
    pub fn of(error: &anyhow::Error) -> Option<Self> {
        use Code::*;
        Some(match error.downcast_ref::<Refused>()?.code {
            Some(
                UnsupportedEvent | AmbiguousEvent | NeedsSharedMode | NoOverflowInterrupt | NoPmu
                | NoPerfDriver,
            ) => Self::Unsupported,
            Some(CountersTaken | TooManyEvents) => Self::NoRoom,
            Some(OtherMode | OtherPeriod | PmuBusy | LogBusy) => Self::Busy,
            Some(PmuNotWorking) => Self::NotCounting,
            Some(NoProcess | ProcessExited | NoTarget) => Self::Gone,
            _ => Self::Other,
        })
    }
}

impl Refused {
    /// Parses a reply of the form `refused CODE: SENTENCE`. Any other reply is all sentence.
    pub(super) fn parse(reply: &str) -> Self {
        let reply = reply.trim();
        let parts = reply
            .strip_prefix("refused ")
            .and_then(|rest| rest.split_once(": "));
        let (code, sentence) = parts.unwrap_or(("", reply));
        Self {
            code: Code::parse(code),
            sentence: sentence.into(),
        }
    }

    /// The code of `error`, if that is a refusal with a known code.
    pub fn code_of(error: &anyhow::Error) -> Option<Code> {
        error.downcast_ref::<Self>()?.code
    }
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        Self {
            code: Some(refusal.code()),
            sentence: refusal.to_string(),
        }
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sentence)
    }
}

impl std::error::Error for Refused {}

#[test]
fn only_the_code_decides_what_a_refusal_is() {
    for (reply, cause, sentence) in [
        (
            "refused no-pmu: any: words\n",
            Cause::Unsupported,
            "any: words",
        ),
        (
            "refused pmu-not-working: no PMU",
            Cause::NotCounting,
            "no PMU",
        ),
        ("refused from-the-future: words", Cause::Other, "words"),
        ("no code: words\n", Cause::Other, "no code: words"),
    ] {
        let error = Refused::parse(reply).into();
        assert_eq!(
            (Cause::of(&error), &*error.to_string()),
            (Some(cause), sentence)
        );
    }
    assert_eq!(Cause::of(&anyhow::anyhow!("refused no-pmu: words")), None);
}
