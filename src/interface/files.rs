// SPDX-License-Identifier: GPL-2.0

//! The files of a target.

use crate::{
    abi::{
        name::Name,
        refusal::Refusal,
        report::{ThreadTable, Validity},
        text::Escaped,
    },
    errors::failed_to,
    function::CallReport,
    os::{
        debugfs::{Contents, File, Folder},
        text::Text,
    },
    targets::{Manager, TargetId},
};
use kernel::{prelude::*, sync::Arc};

/// Which of a target's files this is.
enum Kind {
    Totals,
    Threads,
    Processes,
    Validity,
    Cores,
    Cpus,
    Programs,
    Cgroups,
    RemovedCgroups,
    Function { offset: u64, path: KVec<u8> },
}

const FUNCTION_SUFFIX: &str = ".function";

impl Kind {
    /// What follows the target's name in the file's name.
    fn suffix(&self) -> &'static str {
        match self {
            Self::Totals | Self::Processes => "",
            Self::Threads => ".threads",
            Self::Validity => ".validity",
            Self::Cores => ".cores",
            Self::Cpus => ".cpus",
            Self::Programs => ".programs",
            Self::Cgroups => ".cgroups",
            Self::RemovedCgroups => ".cgroups.removed",
            Self::Function { .. } => FUNCTION_SUFFIX,
        }
    }
}

/// One file of a target. The manager's mutex is not held while its text is formatted.
struct TargetFile {
    manager: Arc<Manager>,
    id: TargetId,
    kind: Kind,
}

impl Contents for TargetFile {
    fn render(&self, text: &mut Text) -> Result {
        match &self.kind {
            Kind::Totals => self.totals(text),
            Kind::Threads => self.threads(text),
            Kind::Processes => write!(text, "{}", *self.manager.processes(self.id)?),
            Kind::Validity => write!(text, "{}", self.manager.validity(self.id)?),
            Kind::Cores => write!(text, "{}", *self.manager.cores(self.id)?),
            Kind::Cpus => self.cpus(text),
            Kind::Programs => write!(text, "{}", *self.manager.programs(self.id)?),
            Kind::Cgroups => write!(text, "{}", *self.manager.cgroups(self.id, false)?),
            Kind::RemovedCgroups => write!(text, "{}", *self.manager.cgroups(self.id, true)?),
            Kind::Function { offset, path } => self.function(text, *offset, path),
        }
    }
}

impl TargetFile {
    #[inline(never)]
    fn totals(&self, text: &mut Text) -> Result {
        write!(text, "{}", self.manager.totals(self.id)?)
    }

    #[inline(never)]
    fn threads(&self, text: &mut Text) -> Result {
        let (totals, unsorted) = self.manager.threads(self.id)?;
        // Sorting the rows themselves would take too much stack.
        let mut rows = KVVec::with_capacity(unsorted.len(), GFP_KERNEL)?;
        unsorted
            .iter()
            .try_for_each(|row| rows.push(row, GFP_KERNEL))?;
        // The target's own process comes first, and the rows of unlisted threads, with PID 0, last.
        rows.sort_unstable_by_key(|row| {
            (
                row.pid != totals.pid,
                row.pid.wrapping_sub(1),
                row.tid,
                row.serial,
            )
        });
        let (totals, rows) = (&totals, &*rows);
        write!(text, "{}", ThreadTable { totals, rows })
    }

    #[inline(never)]
    fn cpus(&self, text: &mut Text) -> Result {
        write!(text, "{}", self.manager.cpus(self.id)?)
    }

    #[inline(never)]
    fn function(&self, text: &mut Text, offset: u64, path: &[u8]) -> Result {
        let result = self.manager.calls(self.id)?;
        let calls = CallReport(&result.ended, &result.columns.events);
        writeln!(text, "file {}\noffset {offset:#x}", Escaped(path))?;
        write!(
            text,
            "{}\nopen {}\n{calls}",
            Validity(result.flaw),
            result.open
        )
    }
}

/// All the files of a target, each with the suffix of its name.
pub(super) struct Files {
    name: Name,
    files: KVec<(&'static str, File<TargetFile>)>,
}

impl Files {
    /// Creates the files that the target `id` has from the start.
    #[inline(never)]
    pub(super) fn new(
        folder: &Folder,
        name: Name,
        manager: &Arc<Manager>,
        id: TargetId,
        has_details: bool,
    ) -> Result<Self> {
        let mut this = Self {
            name,
            files: KVec::new(),
        };
        let (is_all, has_cgroups) = (name.is_all(), name.is_all() && cfg!(CONFIG_CGROUPS));
        let kinds = [
            (!is_all, Kind::Totals),
            (!is_all, Kind::Threads),
            (is_all, Kind::Processes),
            (is_all, Kind::Validity),
            (is_all, Kind::Cpus),
            (true, Kind::Cores),
            (true, Kind::Programs),
            (has_cgroups, Kind::Cgroups),
            (has_cgroups && has_details, Kind::RemovedCgroups),
        ];
        for (_, kind) in kinds.into_iter().filter(|&(is_wanted, _)| is_wanted) {
            this.add(folder, manager, id, kind)?;
        }
        Ok(this)
    }

    fn add(&mut self, folder: &Folder, manager: &Arc<Manager>, id: TargetId, kind: Kind) -> Result {
        let (suffix, manager) = (kind.suffix(), manager.clone());
        let file = folder.file(
            format_args!("{}{suffix}", self.name),
            TargetFile { manager, id, kind },
        )?;
        Ok(self.files.push((suffix, file), GFP_KERNEL)?)
    }

    /// Creates the file of the target's function.
    pub(super) fn add_function(
        &mut self,
        folder: &Folder,
        manager: &Arc<Manager>,
        id: TargetId,
        offset: u64,
        given_path: &[u8],
    ) -> Result<(), Refusal> {
        if self
            .files
            .iter()
            .any(|&(suffix, _)| suffix == FUNCTION_SUFFIX)
        {
            return Err(Refusal::HasFunction);
        }
        let mut path = KVec::new();
        path.extend_from_slice(given_path, GFP_KERNEL)?;
        self.add(folder, manager, id, Kind::Function { offset, path })
            .map_err(failed_to("make the function's file"))
    }

    pub(super) fn remove_function(&mut self) {
        self.files
            .retain(|&mut (suffix, _)| suffix != FUNCTION_SUFFIX);
    }

    pub(super) fn name(&self) -> Name {
        self.name
    }

    /// Moves the files aside, from `1234` to `1234.1`, or from there to `1234.2`.
    pub(super) fn age(&mut self) -> Result {
        let rename = |name: Name| {
            let mut files = self.files.iter();
            files.try_for_each(|(suffix, file)| file.rename(format_args!("{name}{suffix}")))
        };
        let age = self.name.age + 1;
        rename(Name { age, ..self.name }).inspect_err(|_| _ = rename(self.name))?;
        self.name.age = age;
        Ok(())
    }
}
