// SPDX-License-Identifier: GPL-2.0

//! What a cgroup's path says about who runs in it.

/// What comes before a container's ID in the name of its cgroup, which may end in `.scope`. A runtime
/// that makes its own cgroups, without systemd, may put nothing there.
const CONTAINER_PREFIXES: [&str; 7] = [
    "",
    "cri-containerd-",
    "crio-",
    "docker-",
    "libpod-",
    "libpod-payload-",
    "nerdctl-",
];

/// The same for conmon, which Podman and CRI-O run beside each container.
const MONITOR_PREFIXES: [&str; 2] = ["crio-conmon-", "libpod-conmon-"];

/// How the cgroups of LXC's and systemd-nspawn's containers begin. They have no IDs.
const SYSTEM_CONTAINER_PREFIXES: [&str; 3] = ["lxc.payload.", "machine-", "systemd-nspawn@"];

/// The length of a container's ID, in hex digits.
const ID_LENGTH: usize = 64;

/// The parts of a path that decide its workload.
#[derive(Default)]
pub(super) struct Location<'a> {
    /// The path as far as the workload's outermost cgroup.
    pub(super) cgroup: &'a [u8],
    /// The ID of the outermost container.
    pub(super) container: Option<&'a str>,
    /// The ID of the container whose conmon this is.
    pub(super) monitor_of: Option<&'a str>,
    pub(super) pod_uid: Option<String>,
    /// The system's service or scope, and the one of a user's own systemd inside that. A container's own
    /// scope is neither.
    pub(super) unit: Option<&'a [u8]>,
    pub(super) user_unit: Option<&'a [u8]>,
}

/// Splits a cgroup's name that ends in a container's ID into what comes before that, and the ID.
fn split_id(name: &str) -> Option<(&str, &str)> {
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let (prefix, id) = name.split_at_checked(name.len().checked_sub(ID_LENGTH)?)?;
    id.bytes()
        .all(|byte| byte.is_ascii_hexdigit())
        .then_some((prefix, id))
}

/// The UID in the name of a pod's cgroup: `podUID`, or with systemd `kubepods-burstable-podUID.slice`,
/// where each dash of the UID is an underscore.
fn pod_uid_in(name: &str) -> Option<String> {
    let uid = match name.split_once(".slice") {
        Some((slice, _)) if slice.contains("kubepods") => slice.rsplit_once("-pod")?.1,
        _ => name.strip_prefix("pod")?,
    };
    let is_allowed = |letter: char| letter.is_ascii_hexdigit() || "-_".contains(letter);
    (uid.len() >= 32 && uid.chars().all(is_allowed)).then(|| uid.replace('_', "-"))
}

/// The service or the scope that has a cgroup called `name`. systemd puts an underscore before a name
/// that could be mistaken for one of the kernel's files.
fn unit_in(name: &[u8]) -> Option<&[u8]> {
    let is_unit = name.ends_with(b".service") || name.ends_with(b".scope");
    is_unit.then(|| name.strip_prefix(b"_").unwrap_or(name))
}

impl<'a> Location<'a> {
    pub(super) fn of(path: &'a [u8]) -> Self {
        let mut location = Self {
            cgroup: path,
            ..Self::default()
        };
        // Only slices come between a systemd and its units. Anything else has handed its subtree to
        // another manager.
        let (mut is_under_systemd, mut end) = (true, 0);
        for name in path.split(|&byte| byte == b'/').skip(1) {
            end += 1 + name.len();
            let text = std::str::from_utf8(name).unwrap_or_default();
            location.pod_uid = pod_uid_in(text).or(location.pod_uid);
            if let Some((prefix, id)) = split_id(text) {
                // containerd takes systemd's spelling literally if it uses the other driver.
                if CONTAINER_PREFIXES.contains(&prefix) || prefix.ends_with(":cri-containerd:") {
                    (location.container, location.cgroup) = (Some(id), &path[..end]);
                    break;
                }
                if MONITOR_PREFIXES.contains(&prefix) && is_under_systemd && unit_in(name).is_some()
                {
                    location.monitor_of = Some(id);
                }
            }
            match unit_in(name).filter(|_| is_under_systemd) {
                Some(unit) if location.unit.is_none() => {
                    (location.unit, location.cgroup) = (Some(unit), &path[..end]);
                    is_under_systemd = location.is_a_users();
                }
                Some(unit) => {
                    (location.user_unit, location.cgroup) = (Some(unit), &path[..end]);
                    is_under_systemd = false;
                }
                None => is_under_systemd &= name.ends_with(b".slice"),
            }
            // Its root can call the cgroups inside it anything, so none of them must pass for the host's.
            let is_prefix = |prefix: &&str| name.starts_with(prefix.as_bytes());
            if SYSTEM_CONTAINER_PREFIXES.iter().any(is_prefix) && !name.ends_with(b".slice") {
                if location.unit.is_none() {
                    location.cgroup = &path[..end];
                }
                break;
            }
        }
        location
    }

    /// Whether the cgroup is in the subtree of a user's own systemd.
    pub(super) fn is_a_users(&self) -> bool {
        self.unit.is_some_and(|unit| unit.starts_with(b"user@"))
    }
}
