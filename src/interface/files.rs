// SPDX-License-Identifier: GPL-2.0

//! The files of a target.

use crate::{
    abi::{
        limits::FUNCTIONS,
        name::Name,
        refusal::Refusal,
        report::{ThreadTable, Validity},
    },
    errors::{failed_to, refused_as},
    os::{
        debugfs::{Contents, File, Folder},
        text::Text,
    },
    span::CallReport,
    targets::{Manager, Probing, Request, TargetId},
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
    Regions,
    /// The function with this index.
    Probed(usize),
}

const PROBED_SUFFIXES: [&str; FUNCTIONS] = [
    ".function1",
    ".function2",
    ".function3",
    ".function4",
    ".function5",
    ".function6",
    ".function7",
    ".function8",
];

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
            Self::Regions => ".regions",
            &Self::Probed(index) => PROBED_SUFFIXES[index],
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
            Kind::Regions => write!(text, "{}", self.manager.regions(self.id)?),
            &Kind::Probed(index) => self.function(text, index),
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
    fn function(&self, text: &mut Text, index: usize) -> Result {
        let result = self.manager.calls(self.id, index)?;
        let calls = CallReport(&result.ended, &result.columns.events);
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
        request: &Request,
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
            (has_cgroups && request.details, Kind::RemovedCgroups),
            (request.regions, Kind::Regions),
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

    /// Puts probes on one of the target's functions, and creates the function's
    /// file unless it has one.
    pub(super) fn probe(
        &mut self,
        folder: &Folder,
        manager: &Arc<Manager>,
        id: TargetId,
        probing: &Probing<'_>,
    ) -> Result<(), Refusal> {
        let kind = Kind::Probed(probing.index);
        // The file is made first, because it is easier to take back than the probes.
        let before = self.files.len();
        if self.find(kind.suffix().as_bytes()).is_none() {
            self.add(folder, manager, id, kind)
                .map_err(failed_to("make the function's file"))?;
        }
        manager
            .probe(id, probing)
            .inspect_err(|_| self.files.truncate(before))
    }

    fn find(&self, wanted: &[u8]) -> Option<&File<TargetFile>> {
        let mut files = self.files.iter();
        Some(&files.find(|(suffix, _)| suffix.as_bytes() == wanted)?.1)
    }

    /// Writes the text of the file with `suffix` to `text`.
    pub(super) fn show(&self, suffix: &[u8], text: &mut Text) -> Result<(), Refusal> {
        let file = self.find(suffix).ok_or(Refusal::NoFile(self.name))?;
        file.render(text).map_err(refused_as(|_| Refusal::Evicted))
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
