// SPDX-License-Identifier: GPL-2.0

//! The files of a target.

use crate::{
    abi::{
        command::Name,
        refusal::Refusal,
        report::{ThreadTable, Validity},
        text::Escaped,
    },
    os::{
        debugfs::{Contents, File, Folder},
        failed_to,
        text::Text,
    },
    track::{TargetId, Tracker},
};
use kernel::{prelude::*, sync::Arc};

/// Which of a target's files this is.
enum Kind {
    Totals,
    Threads,
    Processes,
    Validity,
    Function { offset: u64, path: KVec<u8> },
}

impl Kind {
    fn ending(&self) -> &'static str {
        match self {
            Self::Totals | Self::Processes => "",
            Self::Validity => ".validity",
            Self::Threads => ".threads",
            Self::Function { .. } => FUNCTION,
        }
    }
}

const FUNCTION: &str = ".function";

struct View {
    tracker: Arc<Tracker>,
    id: TargetId,
    kind: Kind,
}

impl Contents for View {
    fn render(&self, text: &mut Text) -> Result {
        match &self.kind {
            Kind::Totals => self.totals(text),
            Kind::Processes => self.processes(text),
            Kind::Validity => self.validity(text),
            Kind::Threads => self.threads(text),
            Kind::Function { offset, path } => self.function(text, *offset, path),
        }
    }
}

impl View {
    #[inline(never)]
    fn totals(&self, text: &mut Text) -> Result {
        write!(text, "{}", self.tracker.totals(self.id)?)
    }

    #[inline(never)]
    fn processes(&self, text: &mut Text) -> Result {
        write!(text, "{}", self.tracker.processes(self.id)?)
    }

    #[inline(never)]
    fn validity(&self, text: &mut Text) -> Result {
        writeln!(text, "{}", Validity(self.tracker.processes(self.id)?.flaw))
    }

    #[inline(never)]
    fn threads(&self, text: &mut Text) -> Result {
        let (totals, mut rows) = self.tracker.rows(self.id)?;
        // The target's own process comes first, and the row for unlisted threads last.
        rows.sort_unstable_by_key(|row| (row.pid != totals.pid, row.pid.wrapping_sub(1), row.tid));
        let (totals, rows) = (&totals, &*rows);
        write!(text, "{}", ThreadTable { totals, rows })
    }

    #[inline(never)]
    fn function(&self, text: &mut Text, offset: u64, path: &[u8]) -> Result {
        let (calls, open, flaw) = self.tracker.calls(self.id)?;
        writeln!(text, "file {}\noffset {offset:#x}", Escaped(path))?;
        write!(text, "{}\nopen {open}\n{calls}", Validity(flaw))
    }
}

/// A target's files, each with the ending of its name.
pub(super) struct Files {
    name: Name,
    files: KVec<(&'static str, File<View>)>,
}

impl Files {
    pub(super) fn new(
        folder: &Folder,
        name: Name,
        tracker: &Arc<Tracker>,
        id: TargetId,
    ) -> Result<Self> {
        let mut this = Self {
            name,
            files: KVec::new(),
        };
        let mut add = |kind| {
            this.add(
                folder,
                View {
                    tracker: tracker.clone(),
                    id,
                    kind,
                },
            )
        };
        match name.is_all() {
            true => add(Kind::Processes).and_then(|()| add(Kind::Validity)),
            false => add(Kind::Totals).and_then(|()| add(Kind::Threads)),
        }?;
        Ok(this)
    }

    fn add(&mut self, folder: &Folder, view: View) -> Result {
        let ending = view.kind.ending();
        let file = folder.file(format_args!("{}{ending}", self.name), view)?;
        Ok(self.files.push((ending, file), GFP_KERNEL)?)
    }

    pub(super) fn add_function(
        &mut self,
        folder: &Folder,
        tracker: &Arc<Tracker>,
        id: TargetId,
        offset: u64,
        given_path: &[u8],
    ) -> Result<(), Refusal> {
        if self.files.iter().any(|file| file.0 == FUNCTION) {
            return Err(Refusal::HasFunction);
        }
        let mut path = KVec::new();
        path.extend_from_slice(given_path, GFP_KERNEL)?;
        let (tracker, kind) = (tracker.clone(), Kind::Function { offset, path });
        self.add(folder, View { tracker, id, kind })
            .map_err(failed_to("make the function's file"))
    }

    pub(super) fn remove_function(&mut self) {
        self.files.retain(|file| file.0 != FUNCTION);
    }

    pub(super) fn name(&self) -> Name {
        self.name
    }

    /// Moves the files aside, from `1234` to `1234.1`, or from there to `1234.2`.
    pub(super) fn age(&mut self) -> Result {
        let rename = |name: Name| {
            let mut files = self.files.iter();
            files.try_for_each(|(ending, file)| file.rename(format_args!("{name}{ending}")))
        };
        let age = self.name.age + 1;
        rename(Name { age, ..self.name }).inspect_err(|_| _ = rename(self.name))?;
        self.name.age = age;
        Ok(())
    }
}
