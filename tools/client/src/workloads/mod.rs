// SPDX-License-Identifier: GPL-2.0

//! Divides the machine into *workloads*, which don't overlap, and names them as people know them.
//!
//! A workload is a container with everything inside it; or else a service or a scope of systemd's; or
//! else what is left of a cgroup.
//!
//! ```
//! use pmccount_client::workloads::Workloads;
//!
//! let workloads = Workloads::of_host("/");
//! let workload = workloads.at(b"/system.slice/backup.service/worker");
//! assert_eq!(workload.name, b"backup.service");
//! ```

// `path` finds the container and the units in a cgroup's path, and `names` reads the runtimes' files.
mod names;
mod path;
pub(crate) mod workload;

use crate::measurement::CgroupGain;
use names::Names;
pub use names::SHORT_ID;
use path::Location;
use std::{
    collections::HashMap,
    fs, io, mem,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::PathBuf,
    sync::Arc,
};
pub use workload::Workload;

/// Finds the workload that each cgroup belongs to.
pub struct Workloads {
    names: Names,
    /// The workload of each cgroup of the last reading, by the cgroup's ID.
    known: HashMap<u64, Arc<Workload>>,
}

impl Workloads {
    /// For the machine whose files are under `root`.
    pub fn of_host(root: impl Into<PathBuf>) -> Self {
        Self {
            names: Names::new(root.into()),
            known: HashMap::new(),
        }
    }

    /// Returns a descriptor that has something to read when there may be a new container. Calling
    /// [`Self::read_names`] then keeps its name, even if it is gone by the next reading. The watch begins
    /// with the first such call.
    pub fn watch(&mut self) -> io::Result<OwnedFd> {
        self.names.watch()
    }

    /// Reads those of the runtimes' files that have changed.
    pub fn read_names(&mut self) {
        if self.names.refresh() {
            self.known.clear();
        }
    }

    /// The workload of each of `cgroups`, which are all those of one reading.
    pub fn of_each(&mut self, cgroups: &[CgroupGain]) -> Vec<Arc<Workload>> {
        self.read_names();
        let mut earlier = mem::replace(&mut self.known, HashMap::with_capacity(cgroups.len()));
        let mut workloads = Vec::with_capacity(cgroups.len());
        for cgroup in cgroups {
            let known = earlier.remove(&cgroup.id);
            let workload = known.unwrap_or_else(|| self.at(&cgroup.path).into());
            self.known.insert(cgroup.id, workload.clone());
            workloads.push(workload);
        }
        workloads
    }

    /// The workload of the cgroup at `path`, by the names that have been read so far.
    pub fn at(&self, path: &[u8]) -> Workload {
        let location = Location::of(path);
        let mut workload = Workload {
            name: Vec::new(),
            labels: Vec::new(),
            cgroup: location.cgroup.into(),
        };
        // A user can give a cgroup of their own any name, so it must not pass for one of the host's.
        let names = Some(&self.names).filter(|_| !location.is_a_users());
        let mut parts = Vec::from_iter(location.unit.filter(|_| location.is_a_users()));
        let mut label = |key, value: &[u8]| workload.labels.push((key, value.into()));
        if let Some(id) = location.container {
            let pod_uid = location.pod_uid.as_deref();
            let name = names.map(|names| names.of(id, pod_uid)).unwrap_or_default();
            if let Some(pod) = name.pod {
                parts.extend([pod.namespace.as_bytes(), pod.name.as_bytes()]);
                label("namespace", pod.namespace.as_bytes());
                label("pod", pod.name.as_bytes());
            }
            if let Some(uid) = pod_uid {
                label("pod_uid", uid.as_bytes());
            }
            let container = name.container.unwrap_or(&id[..SHORT_ID]).as_bytes();
            parts.push(container);
            label("container", container);
            // This is what cAdvisor calls a container of Docker's or Podman's.
            if name.pod.is_none() && name.container.is_some() {
                label("name", container);
            }
            label("container_id", id.as_bytes());
        } else if let Some(id) = location.monitor_of {
            let name = names.and_then(|names| names.of(id, None).container);
            parts.extend([b"conmon", name.unwrap_or(&id[..SHORT_ID]).as_bytes()]);
        } else if location.is_a_users() {
            parts.extend(location.user_unit);
        } else {
            parts.push(location.unit.unwrap_or(location.cgroup));
        }
        if let Some(unit) = location.unit {
            label("unit", unit);
        }
        if let Some(unit) = location.user_unit {
            label("user_unit", unit);
        }
        workload.name = parts.join(&b'/');
        workload
    }
}

/// The path of the cgroup of the process that the module knows as `pid`. There is none if that has gone, or
/// if this process is in a namespace where numbers or paths mean something else.
pub fn cgroup_of_process(pid: u64) -> Option<Vec<u8>> {
    // Linux gives its initial namespaces fixed inode numbers.
    for (kind, initial) in [("pid", 0xefff_fffc), ("cgroup", 0xefff_fffb)] {
        if fs::metadata(format!("/proc/self/ns/{kind}")).ok()?.ino() != initial {
            return None;
        }
    }
    let text = fs::read(format!("/proc/{pid}/cgroup")).ok()?;
    let mut lines = text.split(|&byte| byte == b'\n');
    Some(lines.find_map(|line| line.strip_prefix(b"0::"))?.into())
}

#[cfg(test)]
mod tests;
