// SPDX-License-Identifier: GPL-2.0

//! Reads containers' names from the files that the kubelet, Docker and Podman keep on the host.
//!
//! A file that is missing or can't be read names nothing. Each is read again only when it has changed.

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    fs, io, mem,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
};

/// The most names that are remembered after their files have gone.
const MOST_DEPARTED: usize = 4096;

/// How much of a container's ID stands in for its name, as in `docker ps`.
pub const SHORT_ID: usize = 12;

#[derive(Clone, PartialEq)]
pub(super) struct Pod {
    pub(super) namespace: String,
    pub(super) name: String,
}

/// As much as is known of what a container is called.
#[derive(Default)]
pub(super) struct Name<'a> {
    pub(super) pod: Option<&'a Pod>,
    pub(super) container: Option<&'a str>,
}

/// What a name is found by.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    /// The ID of a container of Kubernetes. The kubelet cuts a link's name at 255 bytes, so this may be only
    /// the start of it.
    InPod(String),
    /// A pod's UID.
    Pod(String),
    /// The ID of a container of Docker's or Podman's.
    Alone(String),
}

#[derive(PartialEq)]
struct Entry {
    pod: Option<Pod>,
    container: Option<String>,
}

type Entries = Vec<(Key, Entry)>;

/// A file or a folder that names containers.
struct Source {
    /// Its inode, its size and its time of change when it was read.
    stamp: (u64, u64, i64, i64),
    keys: BTreeSet<Key>,
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn read_json(path: &Path) -> Option<Value> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Reads one of the kubelet's links, `POD_NAMESPACE_CONTAINER-ID.log`. It leads to
/// `/var/log/pods/NAMESPACE_POD_UID/CONTAINER/0.log`, which names the pod's sandbox too.
fn read_link(link: &Path, entries: &mut Entries) -> Option<()> {
    let pod = |namespace: &str, name: &str| {
        let (namespace, name) = (namespace.into(), name.into());
        Some(Pod { namespace, name })
    };
    let target = fs::read_link(link).unwrap_or_default();
    let folder = target.iter().rev().nth(2).unwrap_or_default().to_str()?;
    if let [namespace, name, uid] = folder.split('_').collect::<Vec<_>>()[..] {
        let (pod, container) = (pod(namespace, name), None);
        entries.push((Key::Pod(uid.into()), Entry { pod, container }));
    }
    let (names, id) = link.file_stem()?.to_str()?.rsplit_once('-')?;
    if let ([name, namespace, container], SHORT_ID..) =
        (&names.split('_').collect::<Vec<_>>()[..], id.len())
    {
        let (pod, container) = (pod(namespace, name), Some(container.to_string()));
        entries.push((Key::InPod(id.into()), Entry { pod, container }));
    }
    Some(())
}

fn read_links(folder: &Path) -> Option<Entries> {
    let mut entries = Vec::new();
    for link in entries_of(folder) {
        read_link(&link, &mut entries);
    }
    Some(entries)
}

fn alone(id: &str, name: &str) -> (Key, Entry) {
    let container = Some(name.to_string()).filter(|name| !name.is_empty());
    (
        Key::Alone(id.into()),
        Entry {
            pod: None,
            container,
        },
    )
}

/// Reads Docker's `containers/ID/config.v2.json`.
fn read_docker(file: &Path) -> Option<Entries> {
    let (config, id) = (read_json(file)?, file.parent()?.file_name()?.to_str()?);
    Some(vec![alone(
        id,
        config["Name"].as_str()?.trim_start_matches('/'),
    )])
}

/// Reads one of Podman's lists of containers.
fn read_podman(file: &Path) -> Option<Entries> {
    let entry = |container: &Value| {
        Some(alone(
            container["id"].as_str()?,
            container["names"][0].as_str()?,
        ))
    };
    Some(
        read_json(file)?
            .as_array()?
            .iter()
            .filter_map(entry)
            .collect(),
    )
}

/// The names that the host's files have, or have had lately.
pub(super) struct Names {
    root: PathBuf,
    entries: BTreeMap<Key, Entry>,
    sources: HashMap<PathBuf, Source>,
    /// The keys that have gone from their sources, the earliest first.
    departed: VecDeque<Key>,
    inotify: Option<OwnedFd>,
}

impl Names {
    pub(super) fn new(root: PathBuf) -> Self {
        Self {
            root,
            entries: BTreeMap::new(),
            sources: HashMap::new(),
            departed: VecDeque::new(),
            inotify: None,
        }
    }

    pub(super) fn watch(&mut self) -> io::Result<OwnedFd> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        self.inotify = Some(inotify.try_clone()?);
        Ok(inotify)
    }

    /// Asks to be told once of a new file in `folder`. Docker and Podman rename a file into place.
    fn watch_folder(&self, folder: &Path) {
        if let Some(inotify) = &self.inotify {
            let flags = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::ONESHOT;
            _ = inotify::add_watch(inotify, folder, flags);
        }
    }

    /// The folder that a runtime's `setting` names, or else its `usual` one.
    fn folder(&self, setting: &Value, usual: &str) -> PathBuf {
        let folder = setting.as_str().filter(|folder| !folder.is_empty());
        self.root
            .join(folder.unwrap_or(usual).trim_start_matches('/'))
    }

    /// Each source that there may be, with its reader. A folder is watched before it is listed.
    #[expect(clippy::type_complexity)]
    fn candidates(&self) -> Vec<(PathBuf, fn(&Path) -> Option<Entries>)> {
        let links = self.root.join("var/log/containers");
        self.watch_folder(&links);
        let mut found = vec![(links, read_links as _)];

        let settings = read_json(&self.root.join("etc/docker/daemon.json")).unwrap_or_default();
        let containers = self
            .folder(&settings["data-root"], "/var/lib/docker")
            .join("containers");
        self.watch_folder(&containers);
        for folder in entries_of(&containers) {
            let file = folder.join("config.v2.json");
            if !self.sources.contains_key(&file) {
                self.watch_folder(&folder);
            }
            found.push((file, read_docker as _));
        }

        let text = fs::read(self.root.join("etc/containers/storage.conf")).unwrap_or_default();
        let settings: Value = basic_toml::from_slice(&text).unwrap_or_default();
        for (key, usual) in [
            ("graphroot", "/var/lib/containers/storage"),
            ("runroot", "/run/containers/storage"),
        ] {
            let storage = self.folder(&settings["storage"][key], usual);
            self.watch_folder(&storage);
            // Each storage driver has its own folder, such as `overlay-containers`.
            for folder in entries_of(&storage)
                .filter(|folder| folder.to_string_lossy().ends_with("-containers"))
            {
                self.watch_folder(&folder);
                for list in ["containers.json", "volatile-containers.json"] {
                    found.push((folder.join(list), read_podman as _));
                }
            }
        }
        found
    }

    /// Reads the sources that have changed, and returns whether any name is new.
    pub(super) fn refresh(&mut self) -> bool {
        let (candidates, mut has_news) = (self.candidates(), false);
        let mut earlier = mem::take(&mut self.sources);
        for (path, read) in candidates {
            let Ok(file) = fs::metadata(&path) else {
                continue;
            };
            let stamp = (file.ino(), file.size(), file.ctime(), file.ctime_nsec());
            let before = earlier.remove(&path);
            if let Some(source) = before.as_ref().filter(|source| source.stamp != stamp) {
                has_news |= self.read_source(path, stamp, read, &source.keys);
            } else if let Some(source) = before {
                self.sources.insert(path, source);
            } else {
                has_news |= self.read_source(path, stamp, read, &BTreeSet::new());
            }
        }
        self.departed
            .extend(earlier.into_values().flat_map(|source| source.keys));
        for key in self
            .departed
            .drain(..self.departed.len().saturating_sub(MOST_DEPARTED))
        {
            if !self
                .sources
                .values()
                .any(|source| source.keys.contains(&key))
            {
                self.entries.remove(&key);
            }
        }
        has_news
    }

    /// Reads a source that had the keys `before`, and returns whether any name is new.
    fn read_source(
        &mut self,
        path: PathBuf,
        stamp: (u64, u64, i64, i64),
        read: fn(&Path) -> Option<Entries>,
        before: &BTreeSet<Key>,
    ) -> bool {
        let (mut keys, mut has_news) = (BTreeSet::new(), false);
        for (key, entry) in read(&path).unwrap_or_default() {
            has_news |= self.entries.get(&key) != Some(&entry);
            keys.insert(key.clone());
            self.entries.insert(key, entry);
        }
        self.departed.extend(before.difference(&keys).cloned());
        self.sources.insert(path, Source { stamp, keys });
        has_news
    }

    /// The name of the container with this `id`, which may be in the pod with this UID.
    pub(super) fn of(&self, id: &str, pod_uid: Option<&str>) -> Name<'_> {
        let nearest = self.entries.range(..=Key::InPod(id.into())).next_back();
        let entry = match (nearest, pod_uid) {
            (Some((Key::InPod(start), entry)), _) if id.starts_with(start) => Some(entry),
            (_, Some(uid)) => self.entries.get(&Key::Pod(uid.into())),
            (_, None) => self.entries.get(&Key::Alone(id.into())),
        };
        Name {
            pod: entry.and_then(|entry| entry.pod.as_ref()),
            container: entry.and_then(|entry| entry.container.as_deref()),
        }
    }
}
