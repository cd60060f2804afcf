// SPDX-License-Identifier: GPL-2.0

//! The result of one of doctor's checks.

use super::system::System;
use crate::output::Verdict;

/// What a check found and, if it is a problem, how to fix it.
pub struct Finding {
    pub verdict: Verdict,
    pub text: String,
    pub remedy: Option<String>,
}

impl Finding {
    pub fn ok(text: impl Into<String>) -> Self {
        Self {
            verdict: Verdict::Ok,
            text: text.into(),
            remedy: None,
        }
    }

    pub fn note(text: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            verdict: Verdict::Note,
            text: text.into(),
            remedy: Some(remedy.into()),
        }
    }

    pub fn failed(text: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            verdict: Verdict::Failed,
            ..Self::note(text, remedy)
        }
    }

    /// A problem that prevents building the module. It is only a note if the module is already
    /// installed or loaded.
    pub fn blocks_building(
        system: &System,
        text: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        match system.is_module_loaded() || system.is_module_installed() {
            true => Self::note(text.into() + ", which matters only to a rebuild", remedy),
            false => Self::failed(text, remedy),
        }
    }
}
