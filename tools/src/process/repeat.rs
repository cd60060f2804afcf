// SPDX-License-Identifier: GPL-2.0

//! Running a command several times, for a mean.

use super::{ending::Ending, signals::Signals};
use crate::output::say;
use anyhow::Result;
use indicatif::ProgressBar;

/// What came of one run.
pub struct Run<T> {
    pub counts: T,
    pub ending: Ending,
    /// A signal ended the command.
    pub was_killed: bool,
    /// Its counts cannot be trusted, and nor could those of any more runs.
    pub is_spoiled: bool,
}

/// Makes `runs` runs, or fewer if a signal comes, and gives their counts and the first failure.
///
/// A run that was cut short has no place in a mean, so one is given only if there is no other.
pub fn repeat<T>(
    runs: u32,
    bar: &ProgressBar,
    signals: &mut Signals,
    mut run: impl FnMut(u32, &mut Signals) -> Result<Run<T>>,
) -> Result<(Vec<T>, Ending)> {
    let (mut whole, mut first_cut, mut killed, mut ending) = (Vec::new(), None, 0, Ending::SUCCESS);
    for number in 0..runs {
        let this = run(number, signals)?;
        ending = ending.or(this.ending);
        killed += u32::from(this.was_killed && !signals.interrupted);
        if this.is_spoiled || !(this.was_killed || signals.interrupted) {
            whole.push(this.counts);
        } else {
            first_cut.get_or_insert(this.counts);
        }
        bar.inc(1);
        if this.is_spoiled || signals.interrupted {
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
    if whole.is_empty() {
        whole.extend(first_cut);
    }
    Ok((whole, ending))
}
