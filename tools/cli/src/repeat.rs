// SPDX-License-Identifier: GPL-2.0

//! Running a command several times, so that the mean can be reported.

use crate::output::say;
use crate::process::{Ending, Signals};
use anyhow::Result;
use indicatif::ProgressBar;

/// The result of one run.
pub struct Run<T> {
    pub counts: T,
    pub ending: Ending,
    /// A signal ended the command.
    pub was_killed: bool,
    /// The counts can't be trusted, so there is no point in further runs.
    pub is_invalid: bool,
}

/// Calls `run` up to `runs` times, stopping early at a signal or an invalid result. Returns the
/// counts of the runs, and the first ending that was not a success.
///
/// A run that a signal cut short would distort the mean, so its counts are returned only if no run
/// was complete.
pub fn repeat<T>(
    runs: u32,
    bar: &ProgressBar,
    signals: &mut Signals,
    mut run: impl FnMut(u32, &mut Signals) -> Result<Run<T>>,
) -> Result<(Vec<T>, Ending)> {
    let (mut complete, mut first_incomplete, mut killed, mut ending) =
        (Vec::new(), None, 0, Ending::SUCCESS);
    for number in 0..runs {
        let result = match run(number, signals) {
            // The runs so far are still worth a report.
            Err(error) if !complete.is_empty() => {
                bar.suspend(|| say(format_args!("stopping after {number} runs: {error:#}")));
                return Ok((complete, Ending::TROUBLE));
            }
            result => result?,
        };
        ending = ending.or(result.ending);
        killed += u32::from(result.was_killed && !signals.interrupted);
        if result.is_invalid || !(result.was_killed || signals.interrupted) {
            complete.push(result.counts);
        } else {
            first_incomplete.get_or_insert(result.counts);
        }
        bar.inc(1);
        if result.is_invalid || signals.forward_pending(None) {
            break;
        }
    }
    if killed != 0 && runs > 1 {
        bar.suspend(|| {
            say(format_args!(
                "a signal ended {killed} of the runs, and the mean is of any others"
            ))
        });
    }
    if complete.is_empty() {
        complete.extend(first_incomplete);
    }
    Ok((complete, ending))
}
