// SPDX-License-Identifier: GPL-2.0

//! The folder of results, which gives the manager's targets their names and their files.

use super::{cores::Cores, files::Files, status::Status, trace::TraceFiles};
use crate::{
    abi::{name::Name, refusal::Refusal, site::Site},
    errors::{failed_to, refused_as},
    os::{
        control::Descriptor,
        debugfs::{File, Folder},
        text::Text,
    },
    span,
    targets::{Change, Manager, Probing, Request, TargetId},
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    task::Task,
};

/// A target that has files.
struct Listed {
    id: TargetId,
    owner: Option<Descriptor>,
    files: Files,
}

/// The folder `/sys/kernel/debug/pmccount`.
#[pin_data]
pub(super) struct Results {
    /// The oldest comes first. Readers of the files do not take this mutex, so a file can be
    /// removed under it, which waits for them.
    #[pin]
    listed: Mutex<KVec<Listed>>,
    /// These files appear at the first `trace on`.
    #[pin]
    trace: Mutex<Option<TraceFiles>>,
    _status: File<Status>,
    cores: File<Cores>,
    folder: Folder,
    manager: Arc<Manager>,
}

fn position(listed: &[Listed], name: Name) -> Result<usize, Refusal> {
    let found = listed.iter().position(|result| result.files.name() == name);
    found.ok_or(Refusal::NoTarget(name))
}

/// If `name` is taken, moves aside the results of all earlier processes with that number.
fn vacate(listed: &mut [Listed], name: Name) -> Result {
    if position(listed, name).is_err() {
        return Ok(());
    }
    let mut earlier = listed
        .iter_mut()
        .filter(|result| result.owner.is_none() && result.files.name().pid == name.pid);
    earlier.try_for_each(|result| result.files.age())
}

impl Results {
    /// Creates the folder, with only `status` and `cores` in it.
    #[inline(never)]
    pub(super) fn new(manager: Arc<Manager>) -> Result<Arc<Self>, Refusal> {
        let no_debugfs = refused_as(|_| Refusal::NoDebugfs);
        let folder = Folder::new(kernel::c_str!("pmccount")).map_err(&no_debugfs)?;
        let status = folder
            .file(format_args!("status"), Status(manager.clone()))
            .map_err(&no_debugfs)?;
        let cores = folder
            .file(format_args!("cores"), Cores(manager.clone()))
            .map_err(&no_debugfs)?;
        let results = pin_init!(Self {
            listed <- new_mutex!(KVec::new()),
            trace <- new_mutex!(None),
            _status: status,
            cores,
            folder,
            manager,
        });
        Arc::pin_init(results, GFP_KERNEL).map_err(|_| Refusal::NoMemory)
    }

    /// Makes a target of `task`'s process, or with `None` of every task, and returns its name.
    pub(super) fn add(&self, task: Option<&Task>, request: &Request) -> Result<Name, Refusal> {
        let listed = &mut *self.listed.lock();
        listed.reserve(1, GFP_KERNEL)?;
        let (id, name) = match task {
            Some(task) => (
                self.manager.add_process(task, request)?,
                Name::of(request.number_of(task)),
            ),
            None => (self.manager.add_system_wide(request)?, Name::ALL),
        };
        let (owner, serial) = (request.owner, request.owner.map_or(0, |_| id.serial()));
        let name = Name { serial, ..name };
        let files = vacate(listed, name)
            .and_then(|()| Files::new(&self.folder, name, &self.manager, id, request))
            .inspect_err(|_| self.manager.remove(id))
            .map_err(failed_to("make the target's files"))?;
        listed.push(Listed { id, owner, files }, GFP_KERNEL)?;
        Ok(name)
    }

    /// Has the final totals of every target so far written to the kernel log when it ends.
    pub(super) fn announce_all(&self) {
        self.listed
            .lock()
            .iter()
            .for_each(|result| self.manager.announce(result.id));
    }

    /// Whether a target has this name.
    pub(super) fn has(&self, name: Name) -> bool {
        position(&self.listed.lock(), name).is_ok()
    }

    /// Resets, pauses or resumes the target `name`.
    pub(super) fn rebase(&self, name: Name, change: Change) -> Result<(), Refusal> {
        let listed = self.listed.lock();
        self.manager
            .rebase(listed[position(&listed, name)?].id, change)
    }

    /// Whether `descriptor` owns a target with this name.
    pub(super) fn is_owned_by(&self, name: Name, descriptor: Descriptor) -> bool {
        let listed = self.listed.lock();
        position(&listed, name).is_ok_and(|index| listed[index].owner == Some(descriptor))
    }

    /// Gives the function with this `index`, of the target `name`, some `sites` in the file `path`.
    pub(super) fn probe(
        &self,
        name: Name,
        index: usize,
        sites: &[Site],
        path: &[u8],
    ) -> Result<(), Refusal> {
        let listed = &mut *self.listed.lock();
        let place = position(listed, name)?;
        let Listed { id, files, .. } = &mut listed[place];
        let probing = Probing {
            index,
            program: span::find_program(path)?,
            sites,
        };
        probing
            .program
            .while_mapped(|| files.probe(&self.folder, &self.manager, *id, &probing))
    }

    /// Writes the text of one of the files of the target `name` to `text`.
    pub(super) fn show(&self, name: Name, suffix: &[u8], text: &mut Text) -> Result<(), Refusal> {
        let listed = self.listed.lock();
        listed[position(&listed, name)?].files.show(suffix, text)
    }

    /// Writes the text of the file `cores` to `text`.
    pub(super) fn show_cores(&self, text: &mut Text) -> Result<(), Refusal> {
        self.cores
            .render(text)
            .map_err(failed_to("list the kinds of core"))
    }

    /// Creates `trace` and `trace.bin`, unless they exist.
    pub(super) fn show_trace_files(&self) -> Result<(), Refusal> {
        let mut files = self.trace.lock();
        if files.is_none() {
            let made = TraceFiles::new(&self.folder, &self.manager);
            *files = Some(made.map_err(failed_to("make the log's files"))?);
        }
        Ok(())
    }

    fn remove_at(&self, listed: &mut KVec<Listed>, index: usize) {
        if let Ok(Listed { id, files, .. }) = listed.remove(index) {
            drop(files);
            self.manager.remove(id);
        }
    }

    /// Removes the target `name` and its files.
    pub(super) fn remove(&self, name: Name) -> Result<(), Refusal> {
        let listed = &mut *self.listed.lock();
        position(listed, name).map(|index| self.remove_at(listed, index))
    }

    /// Removes every target that `descriptor` owns.
    pub(super) fn remove_owned_by(&self, descriptor: Descriptor) {
        let listed = &mut *self.listed.lock();
        while let Some(index) = listed
            .iter()
            .position(|result| result.owner == Some(descriptor))
        {
            self.remove_at(listed, index);
        }
    }
}
