// SPDX-License-Identifier: GPL-2.0

//! The targets that have names, and their files in debugfs if the kernel has that.

use super::{cores::Cores, files::Kind, status::Status, trace::TraceFiles};
use crate::{
    abi::{name::Name, refusal::Refusal, site::Site},
    errors::failed_to,
    os::{
        debugfs::{Contents, File, Folder},
        text::Text,
    },
    span,
    targets::{Manager, Probing, Request, Target},
};
use core::sync::atomic::Ordering::Relaxed;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    task::Task,
};

/// One file of a target.
struct TargetFile {
    manager: Arc<Manager>,
    target: Arc<Target>,
    kind: Kind,
}

impl Contents for TargetFile {
    fn render(&self, text: &mut Text) -> Result {
        Ok(self.kind.render(&self.manager, &self.target, text)?)
    }
}

/// A target that has a name.
struct Listed {
    target: Arc<Target>,
    files: KVec<(Kind, File<TargetFile>)>,
}

impl Listed {
    fn rename_files(&self, name: Name) -> Result {
        for (kind, file) in &self.files {
            file.rename(format_args!("{name}{}", kind.suffix()))?;
        }
        Ok(())
    }

    /// Moves the target aside, from `1234` to `1234.1`, or from there to `1234.2`.
    fn move_aside(&self) -> Result {
        let name = self.target.name();
        if let Err(error) = self.rename_files(Name {
            age: name.age + 1,
            ..name
        }) {
            _ = self.rename_files(name);
            return Err(error);
        }
        self.target.age.fetch_add(1, Relaxed);
        Ok(())
    }
}

/// The folder `/sys/kernel/debug/pmccount`, and the files that are always in it.
struct Debugfs {
    _status: File<Status>,
    _cores: File<Cores>,
    folder: Folder,
}

impl Debugfs {
    fn new(manager: &Arc<Manager>) -> Result<Self> {
        let folder = Folder::new(kernel::c_str!("pmccount"))?;
        Ok(Self {
            _status: folder.file(format_args!("status"), Status(manager.clone()))?,
            _cores: folder.file(format_args!("cores"), Cores(manager.clone()))?,
            folder,
        })
    }
}

/// The targets of the parameter `pid` and of the command `add`.
#[pin_data]
pub(super) struct Registry {
    /// The oldest comes first. The mutex is held only while names and files change.
    #[pin]
    listed: Mutex<KVec<Listed>>,
    /// These files appear at the first `trace on`.
    #[pin]
    trace: Mutex<Option<TraceFiles>>,
    debugfs: Option<Debugfs>,
    pub(super) manager: Arc<Manager>,
}

impl Registry {
    #[inline(never)]
    pub(super) fn new(manager: Arc<Manager>) -> Result<Arc<Self>, Refusal> {
        let debugfs = match Debugfs::new(&manager) {
            Err(error) if error == ENOMEM => return Err(Refusal::NoMemory),
            outcome => outcome.ok(),
        };
        let registry = pin_init!(Self { listed <- new_mutex!(KVec::new()), trace <- new_mutex!(None), debugfs, manager });
        Arc::pin_init(registry, GFP_KERNEL).map_err(|_| Refusal::NoMemory)
    }

    /// Makes a target of `task`'s process, or with `None` of every task.
    pub(super) fn add(
        &self,
        task: Option<&Task>,
        request: &Request,
    ) -> Result<Arc<Target>, Refusal> {
        let target = self.manager.add(task, request)?;
        if let Err(error) = self
            .manager
            .on_behalf_of(&request.quota, || self.list(&target))
        {
            self.manager.remove(&target);
            return Err(failed_to("make the target's files")(error));
        }
        Ok(target)
    }

    /// Gives a new target its name and its files. If the name is taken, the results of all earlier
    /// processes with that number are moved aside.
    fn list(&self, target: &Arc<Target>) -> Result {
        let (listed, name) = (&mut *self.listed.lock(), target.name());
        listed.reserve(1, GFP_KERNEL)?;
        if listed.iter().any(|earlier| earlier.target.name() == name) {
            for earlier in listed.iter() {
                if earlier.target.owner.is_none() && earlier.target.name().pid == name.pid {
                    earlier.move_aside()?;
                }
            }
        }
        let mut new = Listed {
            target: target.clone(),
            files: KVec::new(),
        };
        for kind in Kind::all_of(target) {
            self.add_file(&mut new, kind)?;
        }
        Ok(listed.push(new, GFP_KERNEL)?)
    }

    /// Creates a file of a target, unless it has that one or there is no debugfs.
    fn add_file(&self, listed: &mut Listed, kind: Kind) -> Result {
        let Some(debugfs) = &self.debugfs else {
            return Ok(());
        };
        if listed.files.iter().all(|(other, _)| *other != kind) {
            let contents = TargetFile {
                manager: self.manager.clone(),
                target: listed.target.clone(),
                kind,
            };
            let file = debugfs.folder.file(
                format_args!("{}{}", listed.target.name(), kind.suffix()),
                contents,
            )?;
            listed.files.push((kind, file), GFP_KERNEL)?;
        }
        Ok(())
    }

    /// The target that has this name.
    pub(super) fn find(&self, name: Name) -> Option<Arc<Target>> {
        let listed = self.listed.lock();
        listed
            .iter()
            .find(|listed| listed.target.name() == name)
            .map(|listed| listed.target.clone())
    }

    /// Gives the function with this `index` some `sites` in the file `path`. The file system is reached
    /// with no lock held that another target needs.
    pub(super) fn probe(
        &self,
        target: &Arc<Target>,
        index: usize,
        sites: &[Site],
        path: &[u8],
    ) -> Result<(), Refusal> {
        let probing = Probing {
            index,
            program: span::find_program(path)?,
            sites,
        };
        probing
            .program
            .while_mapped(|| self.manager.probe(target, &probing))?;
        for listed in self.listed.lock().iter_mut() {
            if Arc::ptr_eq(&listed.target, target) {
                self.add_file(listed, Kind::Function(index))
                    .map_err(failed_to("make the function's file"))?;
            }
        }
        Ok(())
    }

    /// Creates `trace` and `trace.bin`, unless they exist or there is no debugfs.
    pub(super) fn add_trace_files(&self) -> Result<(), Refusal> {
        let mut files = self.trace.lock();
        if let (None, Some(debugfs)) = (&*files, &self.debugfs) {
            *files = Some(
                TraceFiles::new(&debugfs.folder, &self.manager)
                    .map_err(failed_to("make the log's files"))?,
            );
        }
        Ok(())
    }

    /// Removes a target and its files, unless that has been done.
    pub(super) fn remove(&self, target: &Arc<Target>) {
        self.manager.on_behalf_of(target.quota(), || {
            let mut listed = self.listed.lock();
            if let Some(index) = listed
                .iter()
                .position(|listed| Arc::ptr_eq(&listed.target, target))
            {
                // This waits for the files' readers, who do not take the mutex.
                drop(listed.remove(index));
            }
        });
        self.manager.remove(target);
    }
}
