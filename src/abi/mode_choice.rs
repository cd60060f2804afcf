// SPDX-License-Identifier: GPL-2.0

//! How the mode is chosen: what the user asks for, and what the module decides.

use super::{mode::Mode, refusal::Refusal, syntax::is};
use core::fmt::{self, Display, Formatter};

/// The mode that a user asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModeChoice {
    Auto,
    Only(Mode),
}

impl ModeChoice {
    /// Parses the value of `mode=`.
    pub fn parse(text: &[u8]) -> Result<Self, Refusal> {
        match text.trim_ascii() {
            text if is(text, "auto") => Ok(Self::Auto),
            text if is(text, "raw") => Ok(Self::Only(Mode::Raw)),
            text if is(text, "shared") => Ok(Self::Only(Mode::Shared)),
            text => Err(Refusal::UnknownMode(text.into())),
        }
    }
}

impl Mode {
    /// Parses the value of `prefer=`.
    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        match ModeChoice::parse(text) {
            Ok(ModeChoice::Only(mode)) => Some(mode),
            _ => None,
        }
    }

    /// The mode that this one is not.
    pub fn other(self) -> Self {
        match self {
            Self::Raw => Self::Shared,
            Self::Shared => Self::Raw,
        }
    }
}

/// The mode that the module chose, and why. It is shown as the `why` line of `status`.
#[derive(Clone, Copy)]
pub enum Decision {
    /// The user asked for this mode.
    Asked(Mode),
    /// `auto` tried this mode first, and it worked.
    Preferred(Mode),
    /// `auto` chose this mode, because the other was refused for this reason.
    FellBack(Mode, Refusal),
}

impl Decision {
    /// Returns the mode that was chosen.
    pub fn mode(&self) -> Mode {
        match *self {
            Self::Asked(mode) | Self::Preferred(mode) | Self::FellBack(mode, _) => mode,
        }
    }
}

impl Display for Decision {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Asked(mode) => write!(f, "mode={mode} was asked for"),
            Self::Preferred(Mode::Raw) => {
                f.write_str("period= or prefer=raw was given, and nothing else holds the PMU")
            }
            Self::Preferred(Mode::Shared) => {
                f.write_str("shared mode leaves the PMU usable by perf and KVM")
            }
            Self::FellBack(mode, why) => write!(f, "{} mode was refused: {why}", mode.other()),
        }
    }
}
