// SPDX-License-Identifier: GPL-2.0

//! Which workloads and cgroups get their own series.

use crate::cli::Serve;
use pmccount_client::workloads::Workload;
use regex_lite::Regex;

pub struct Filter {
    include: Vec<Regex>,
    exclude: Vec<Regex>,
    cgroup_depth: usize,
}

impl Filter {
    pub fn of(options: &Serve) -> Self {
        Self {
            include: options.include.clone(),
            exclude: options.exclude.clone(),
            cgroup_depth: options.cgroup_depth.unwrap_or(usize::MAX),
        }
    }

    /// Whether something that goes by both of `names` is wanted.
    fn admits(&self, names: [&[u8]; 2]) -> bool {
        let matches = |regex: &Regex| {
            names
                .iter()
                .any(|name| regex.is_match(&String::from_utf8_lossy(name)))
        };
        (self.include.is_empty() || self.include.iter().any(matches))
            && !self.exclude.iter().any(matches)
    }

    pub fn admits_workload(&self, workload: &Workload) -> bool {
        self.admits([&workload.name, &workload.cgroup])
    }

    /// Whether the cgroup at `path`, which is part of `workload`, is wanted. The root always is.
    pub fn admits_cgroup(&self, path: &[u8], workload: &Workload) -> bool {
        let depth = || path.iter().filter(|&&byte| byte == b'/').count();
        path == b"/" || depth() <= self.cgroup_depth && self.admits([&workload.name, path])
    }
}
