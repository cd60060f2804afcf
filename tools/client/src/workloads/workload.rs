// SPDX-License-Identifier: GPL-2.0

//! One workload, with its name and its labels.

use super::path::Location;

/// A container, a unit, or what is left of a cgroup. Anyone may have chosen the bytes of its names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Workload {
    /// What people call it: `shop/cart-7d9f/api`, `web`, `backup.service`, or a cgroup's path.
    pub name: Vec<u8>,
    /// Those that it has of `namespace`, `pod`, `pod_uid`, `container`, `name`, `container_id`, `unit`
    /// and `user_unit`. With the name, they tell it from every other workload.
    pub labels: Vec<(&'static str, Vec<u8>)>,
    /// The path of its outermost cgroup.
    pub cgroup: Vec<u8>,
}

impl Workload {
    fn label(&self, key: &str) -> Option<&[u8]> {
        let found = self.labels.iter().find(|(own, _)| *own == key);
        found.map(|(_, value)| &value[..])
    }

    /// The whole ID of the container that it is, if it is one.
    pub fn container_id(&self) -> Option<&[u8]> {
        self.label("container_id")
    }

    /// If it is a container or its conmon, returns `path` with its name in place of its own cgroup's and
    /// those above. `path` is of one of its cgroups.
    pub fn with_name_for_id(&self, path: &[u8]) -> Option<Vec<u8>> {
        let has_id =
            self.container_id().is_some() || Location::of(&self.cgroup).monitor_of.is_some();
        let below = path.strip_prefix(&self.cgroup[..]).filter(|_| has_id)?;
        Some([b"[", &self.name[..], b"]", below].concat())
    }
}
