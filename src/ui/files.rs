// SPDX-License-Identifier: GPL-2.0

//! The two files of a target.

use crate::{
    model::{command::Name, report::ThreadTable},
    os::{
        debugfs::{Contents, File, Folder},
        text::Text,
    },
    track::{TargetId, Tracker},
};
use kernel::{prelude::*, sync::Arc};

struct TotalsFile(Arc<Tracker>, TargetId);

impl Contents for TotalsFile {
    fn render(&self, text: &mut Text) -> Result {
        write!(text, "{}", self.0.totals(self.1)?)
    }
}

struct ThreadsFile(Arc<Tracker>, TargetId);

impl Contents for ThreadsFile {
    fn render(&self, text: &mut Text) -> Result {
        let (totals, mut rows) = self.0.rows(self.1)?;
        // The target's own process comes first, and the row for unlisted threads last.
        rows.sort_unstable_by_key(|row| (row.pid != totals.pid, row.pid.wrapping_sub(1), row.tid));
        write!(
            text,
            "{}",
            ThreadTable {
                totals: &totals,
                rows: &rows
            }
        )
    }
}

/// `<name>` and `<name>.threads`.
pub(super) struct Files {
    name: Name,
    totals: File<TotalsFile>,
    threads: File<ThreadsFile>,
}

impl Files {
    pub(super) fn new(
        folder: &Folder,
        name: Name,
        tracker: &Arc<Tracker>,
        id: TargetId,
    ) -> Result<Self> {
        Ok(Self {
            name,
            totals: folder.file(format_args!("{name}"), TotalsFile(tracker.clone(), id))?,
            threads: folder.file(
                format_args!("{name}.threads"),
                ThreadsFile(tracker.clone(), id),
            )?,
        })
    }

    pub(super) fn name(&self) -> Name {
        self.name
    }

    /// Moves both files aside, from `1234` to `1234.1`, or from there to `1234.2`.
    pub(super) fn age(&mut self) -> Result {
        let (old, new) = (
            self.name,
            Name {
                age: self.name.age + 1,
                ..self.name
            },
        );
        self.totals.rename(format_args!("{new}"))?;
        self.threads
            .rename(format_args!("{new}.threads"))
            .inspect_err(|_| _ = self.totals.rename(format_args!("{old}")))?;
        self.name = new;
        Ok(())
    }
}
