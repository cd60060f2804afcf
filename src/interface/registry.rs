// SPDX-License-Identifier: GPL-2.0

//! The targets that have names, and their files in debugfs if the kernel has that.

use super::{cores::write_cores, files::Kind, status::write_status, trace::Records};
use crate::{
    abi::{name::Name, refusal::Refusal},
    errors::failed_to,
    os::{
        debugfs::{self, Contents, Folder},
        stream::Stream,
        text::Text,
    },
    targets::{Manager, Probing, Request, Target},
};
use core::sync::atomic::Ordering::Relaxed;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    task::Task,
};

/// What one file shows.
enum Shown {
    Status,
    Cores,
    Target(Arc<Target>, &'static Kind),
}

impl Contents for (Arc<Manager>, Shown) {
    fn render(&self, text: &mut Text) -> Result {
        let (manager, shown) = self;
        Ok(match shown {
            Shown::Status => write_status(manager, text),
            Shown::Cores => write_cores(manager.core_map(), text),
            Shown::Target(target, kind) => kind.render(manager, target, text),
        }?)
    }
}

type File = debugfs::File<(Arc<Manager>, Shown)>;

/// A target that has a name, and its files by their suffixes.
struct Listed {
    target: Arc<Target>,
    files: KVec<(&'static str, File)>,
}

impl Listed {
    fn rename_files(&self, name: Name) -> Result {
        for (suffix, file) in &self.files {
            file.rename(format_args!("{name}{suffix}"))?;
        }
        Ok(())
    }

    /// Moves the target aside, from `1234` to `1234.1`, or from there to `1234.2`.
    fn move_aside(&self) -> Result {
        let name = self.target.name();
        let age = name.age + 1;
        if let Err(error) = self.rename_files(Name { age, ..name }) {
            _ = self.rename_files(name);
            return Err(error);
        }
        self.target.age.fetch_add(1, Relaxed);
        Ok(())
    }
}

/// Makes the folder `/sys/kernel/debug/pmccount`, and the files that are always in it.
fn make_folder(manager: &Arc<Manager>) -> Result<(Folder, [File; 2])> {
    let folder = Folder::new(kernel::c_str!("pmccount"))?;
    let status = folder.file(format_args!("status"), (manager.clone(), Shown::Status))?;
    let cores = folder.file(format_args!("cores"), (manager.clone(), Shown::Cores))?;
    Ok((folder, [status, cores]))
}

/// The targets of the parameter `pid` and of the command `add`.
#[pin_data]
pub(super) struct Registry {
    /// The oldest comes first. The mutex is held only while names and files change.
    #[pin]
    listed: Mutex<KVec<Listed>>,
    /// These files appear at the first `trace on`.
    #[pin]
    trace: Mutex<Option<[Stream<Records>; 2]>>,
    debugfs: Option<(Folder, [File; 2])>,
    pub(super) manager: Arc<Manager>,
}

impl Registry {
    #[inline(never)]
    pub(super) fn new(manager: Arc<Manager>) -> Result<Arc<Self>, Refusal> {
        let debugfs = match make_folder(&manager) {
            Err(error) if error == ENOMEM => return Err(Refusal::NoMemory),
            outcome => outcome.ok(),
        };
        let registry = pin_init!(Self { listed <- new_mutex!(KVec::new()), trace <- new_mutex!(None), debugfs, manager });
        Arc::pin_init(registry, GFP_KERNEL).map_err(|_| Refusal::NoMemory)
    }

    /// The module's folder in debugfs, if the kernel has that.
    pub(super) fn folder(&self) -> Option<&Folder> {
        Some(&self.debugfs.as_ref()?.0)
    }

    /// Makes a target of `task`'s process, or with `None` of every task.
    pub(super) fn add(
        &self,
        task: Option<&Task>,
        request: &Request,
    ) -> Result<Arc<Target>, Refusal> {
        let (manager, quota) = (&self.manager, &request.quota);
        let target = manager.add(task, request)?;
        if let Err(error) = manager.on_behalf_of(quota, || self.list(&target)) {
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
        self.add_files(&mut new)?;
        Ok(listed.push(new, GFP_KERNEL)?)
    }

    /// Creates the files that a target lacks, unless there is no debugfs.
    fn add_files(&self, Listed { target, files }: &mut Listed) -> Result {
        let Some((folder, _)) = &self.debugfs else {
            return Ok(());
        };
        for kind in Kind::all_of(target) {
            let (name, suffix) = (target.name(), kind.suffix);
            if files.iter().all(|(known, _)| *known != suffix) {
                let contents = (self.manager.clone(), Shown::Target(target.clone(), kind));
                let file = folder.file(format_args!("{name}{suffix}"), contents)?;
                files.push((suffix, file), GFP_KERNEL)?;
            }
        }
        Ok(())
    }

    /// The target that has this name.
    pub(super) fn find(&self, name: Name) -> Option<Arc<Target>> {
        let listed = self.listed.lock();
        let mut targets = listed.iter().map(|listed| &listed.target);
        targets.find(|target| target.name() == name).cloned()
    }

    /// Puts probes on a function of `target`, and makes that function's file. The file system is reached
    /// with no lock held that another target needs.
    pub(super) fn probe(&self, target: &Arc<Target>, probing: &Probing<'_>) -> Result<(), Refusal> {
        let probe = || self.manager.probe(target, probing);
        probing.program.while_mapped(probe)?;
        for listed in self.listed.lock().iter_mut() {
            if Arc::ptr_eq(&listed.target, target) {
                self.add_files(listed)
                    .map_err(failed_to("make the function's file"))?;
            }
        }
        Ok(())
    }

    /// Creates `trace` and `trace.bin`, unless they exist or there is no debugfs.
    pub(super) fn add_trace_files(&self) -> Result<(), Refusal> {
        let mut files = self.trace.lock();
        if let (None, Some((folder, _))) = (&*files, &self.debugfs) {
            let stream = |name, is_binary| {
                let manager = self.manager.clone();
                Stream::new(folder, name, Records { manager, is_binary })
                    .map_err(failed_to("make the log's files"))
            };
            *files = Some([stream("trace", false)?, stream("trace.bin", true)?]);
        }
        Ok(())
    }

    /// Removes a target and its files, unless that has been done.
    pub(super) fn remove(&self, target: &Arc<Target>) {
        self.manager.on_behalf_of(target.quota(), || {
            let mut listed = self.listed.lock();
            // Dropping the files waits for their readers, who take neither this mutex nor a member's turn.
            listed.retain(|listed| !Arc::ptr_eq(&listed.target, target));
        });
        self.manager.remove(target);
    }
}
