// SPDX-License-Identifier: GPL-2.0

//! Running a command several times, so that the mean can be reported.

use super::{ending::Ending, signals::Signals};
use crate::caveat::{About, Caveat, CaveatCode};
use anyhow::Result;

/// The result of one run.
#[derive(Debug)]
pub struct Run<T> {
    /// What was counted.
    pub result: T,
    /// How the command ended.
    pub ending: Ending,
    /// Whether a signal ended the command, other than that of a time-out.
    pub was_killed: bool,
    /// Why no further run is to be made, if none is. This run is then kept, however it has ended.
    pub why_last: Option<&'static str>,
}

/// The results of several runs.
pub struct Runs<T> {
    /// At least one. A run that a signal cut short would distort a mean, so it is here only if no run was
    /// complete.
    pub results: Vec<T>,
    /// The first ending that was not a success.
    pub ending: Ending,
    /// How the last run ended.
    pub last_ending: Ending,
    /// Says so if there are fewer results than were asked for.
    pub caveat: Option<Caveat>,
    /// Why a run after the first could not be made.
    pub error: Option<anyhow::Error>,
}

/// Calls `run` up to `count` times, and at least once. It stops early at a signal, an error or a run that
/// says it is the last.
pub fn repeat<T>(
    count: u32,
    signals: &mut Signals,
    mut run: impl FnMut(&mut Signals) -> Result<Run<T>>,
) -> Result<Runs<T>> {
    let (mut results, mut first_incomplete, mut error) = (Vec::new(), None, None);
    let (mut ending, mut why) = (Ending::SUCCESS, "a signal ended the others");
    let mut last_ending = ending;
    for _ in 0..count.max(1) {
        let this = match run(signals) {
            // The runs so far are still worth a report.
            Err(failure) if !results.is_empty() => {
                (error, why) = (Some(failure), "the next could not be made");
                break;
            }
            outcome => outcome?,
        };
        (ending, last_ending) = (ending.or(this.ending), this.ending);
        if this.why_last.is_some() || !(this.was_killed || signals.is_interrupted()) {
            results.push(this.result);
        } else {
            first_incomplete.get_or_insert(this.result);
        }
        why = this.why_last.unwrap_or(why);
        if this.why_last.is_some() || signals.forward_pending(None) {
            break;
        }
    }
    let mut caveat = None;
    if count > 1 && results.len() < count as usize {
        let sentence = format!(
            "only {} of the {count} runs are in the result, since {why}",
            results.len()
        );
        caveat = Some(Caveat::new(
            CaveatCode::RunsLeftOut,
            About::Everything,
            sentence,
        ));
    }
    if results.is_empty() {
        results.extend(first_incomplete);
    }
    Ok(Runs {
        results,
        ending,
        last_ending,
        caveat,
        error,
    })
}
