// SPDX-License-Identifier: GPL-2.0

//! Why a result is `valid no`.

use super::refusal::Refusal;
use core::fmt::{self, Display, Formatter};

/// A register, as its manual names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RegisterName(pub(crate) &'static str, pub(crate) Option<u32>);

impl Display for RegisterName {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)?;
        self.1.map_or(Ok(()), |number| write!(f, "{number}"))
    }
}

/// Something that makes counts wrong. Each `u32` is a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    Overwritten(u32, RegisterName),
    Jumped(u32),
    Evicted(u32),
    LateCarry(u32),
    CannotCount(Refusal),
    ThreadMissed(Refusal),
    NoExec,
}

impl Display for Flaw {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overwritten(cpu, register) => {
                write!(
                    f,
                    "{register} of CPU {cpu} was reset or written by someone else"
                )
            }
            Self::Jumped(cpu) => write!(
                f,
                "a counter of CPU {cpu} jumped: it was reset or written by someone else"
            ),
            Self::Evicted(cpu) => write!(f, "perf took a pinned counter off CPU {cpu}"),
            Self::LateCarry(cpu) => write!(
                f,
                "CPU {cpu} was held up for so long that a counter may have wrapped twice"
            ),
            Self::CannotCount(why) => write!(f, "a CPU came online and does not count: {why}"),
            Self::ThreadMissed(why) => write!(f, "a thread could not be followed: {why}"),
            Self::NoExec => f.write_str("the target exited before the exec that was to start it"),
        }
    }
}
