// SPDX-License-Identifier: GPL-2.0

//! The folder of results, which gives the tracker's targets their names.

use super::{files::Files, status::Status, trace::TraceFiles};
use crate::{
    abi::{
        command::{LogOptions, Name},
        refusal::Refusal,
    },
    os::{
        control::Peer,
        debugfs::{File, Folder},
        failed_to, task,
    },
    track::{Request, TargetId, Tracker},
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    task::Task,
};

struct Listed {
    id: TargetId,
    owner: Option<Peer>,
    files: Files,
}

#[pin_data]
pub(super) struct Results {
    /// Oldest first. Readers of the files do not take this lock, so removal can wait for them.
    #[pin]
    listed: Mutex<KVec<Listed>>,
    /// They appear at the first `trace on`.
    #[pin]
    trace: Mutex<Option<TraceFiles>>,
    _status: File<Status>,
    folder: Folder,
    tracker: Arc<Tracker>,
}

fn position(listed: &[Listed], name: Name) -> Result<usize, Refusal> {
    let found = listed.iter().position(|result| result.files.name() == name);
    found.ok_or(Refusal::NoTarget(name))
}

fn name_of(task: &Task) -> Name {
    Name::of(task::pid(task))
}

impl Results {
    #[inline(never)]
    pub(super) fn new(tracker: Arc<Tracker>) -> Result<Arc<Self>, Refusal> {
        let no_file = |error| {
            if error == ENOMEM {
                Refusal::NoMemory
            } else {
                Refusal::NoDebugfs
            }
        };
        let folder = Folder::new(c"pmccount").map_err(no_file)?;
        let status = folder
            .file(format_args!("status"), Status(tracker.clone()))
            .map_err(no_file)?;
        let results = pin_init!(Self {
            listed <- new_mutex!(KVec::new()),
            trace <- new_mutex!(None),
            _status: status,
            folder,
            tracker,
        });
        Arc::pin_init(results, GFP_KERNEL).map_err(|_| Refusal::NoMemory)
    }

    /// Makes a target of `task`'s process, or with none, of every task.
    pub(super) fn add(&self, task: Option<&Task>, request: &Request) -> Result<Name, Refusal> {
        let name = task.map_or(Name::ALL, name_of);
        let listed = &mut *self.listed.lock();
        let id = match task {
            Some(task) => self.tracker.add(task, request)?,
            None => self.tracker.add_everyone(request)?,
        };
        let serial = request.owner.map_or(0, |_| id.serial());
        self.list(listed, id, Name { serial, ..name }, request.owner)
    }

    /// Gives files to a target that was made for `task` at load.
    pub(super) fn adopt(&self, id: TargetId, task: &Task) -> Result<Name, Refusal> {
        self.list(&mut self.listed.lock(), id, name_of(task), None)
    }

    fn list(
        &self,
        listed: &mut KVec<Listed>,
        id: TargetId,
        name: Name,
        owner: Option<Peer>,
    ) -> Result<Name, Refusal> {
        let files = listed
            .reserve(1, GFP_KERNEL)
            .map_err(Error::from)
            .and_then(|()| Self::vacate(listed, name))
            .and_then(|()| Files::new(&self.folder, name, &self.tracker, id))
            .inspect_err(|_| self.tracker.remove(id))
            .map_err(failed_to("make the target's files"))?;
        listed.push(Listed { id, owner, files }, GFP_KERNEL)?;
        Ok(name)
    }

    /// Moves aside the results of earlier processes with the same number, if one has the name.
    fn vacate(listed: &mut [Listed], name: Name) -> Result {
        if position(listed, name).is_err() {
            return Ok(());
        }
        let mut earlier = listed
            .iter_mut()
            .filter(|result| result.owner.is_none() && result.files.name().pid == name.pid);
        earlier.try_for_each(|result| result.files.age())
    }

    pub(super) fn reset(&self, name: Name) -> Result<(), Refusal> {
        let listed = self.listed.lock();
        self.tracker.reset(listed[position(&listed, name)?].id)
    }

    /// Has a target's calls of the function at `offset` in the file `path` counted.
    pub(super) fn count_function(
        &self,
        name: Name,
        offset: u64,
        path: &[u8],
    ) -> Result<(), Refusal> {
        let listed = &mut *self.listed.lock();
        let index = position(listed, name)?;
        let Listed { id, files, .. } = &mut listed[index];
        // The file comes first, because it is the easier of the two to take back.
        files.add_function(&self.folder, &self.tracker, *id, offset, path)?;
        self.tracker
            .count_function(*id, offset, path)
            .inspect_err(|_| files.remove_function())
    }

    pub(super) fn trace_on(&self, peer: Peer, options: LogOptions) -> Result<(), Refusal> {
        let mut files = self.trace.lock();
        if files.is_none() {
            let made = TraceFiles::new(&self.folder, &self.tracker);
            *files = Some(made.map_err(failed_to("make the log's files"))?);
        }
        self.tracker.start_log(peer, options)
    }

    /// Has the counters checked, which taking the tracker's summary does.
    pub(super) fn check(&self) {
        self.tracker.summary();
    }

    pub(super) fn trace_off(&self, peer: Peer) -> Result<(), Refusal> {
        self.tracker.stop_log(peer)
    }

    fn remove_at(&self, listed: &mut KVec<Listed>, index: usize) {
        if let Ok(Listed { id, files, .. }) = listed.remove(index) {
            drop(files);
            self.tracker.remove(id);
        }
    }

    pub(super) fn remove(&self, name: Name) -> Result<(), Refusal> {
        let listed = &mut *self.listed.lock();
        position(listed, name).map(|index| self.remove_at(listed, index))
    }

    /// Removes all that `peer` owns.
    pub(super) fn disown(&self, peer: Peer) {
        let listed = &mut *self.listed.lock();
        while let Some(index) = listed.iter().position(|result| result.owner == Some(peer)) {
            self.remove_at(listed, index);
        }
        // Only now, or the next owner's log would take in the threads of those targets.
        self.tracker.disown_log(peer);
    }
}
