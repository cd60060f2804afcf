// SPDX-License-Identifier: GPL-2.0

//! How `stat` divides its counts into lines.

use super::topology::Level;
use crate::cli::Stat;

/// How the totals are divided into lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Split {
    None,
    ByThread,
    ByProgram,
    ByKind,
    ByCpus(Level),
}

impl From<&Stat> for Split {
    fn from(Stat { split, .. }: &Stat) -> Self {
        let choices = [
            (split.per_thread, Self::ByThread),
            (split.per_program, Self::ByProgram),
            (split.per_core_type, Self::ByKind),
            (split.no_aggr, Self::ByCpus(Level::Cpu)),
            (split.per_core, Self::ByCpus(Level::Core)),
            (split.per_cluster, Self::ByCpus(Level::Cluster)),
            (
                split.per_cache.is_some(),
                Self::ByCpus(Level::Cache(split.per_cache.flatten())),
            ),
            (split.per_die, Self::ByCpus(Level::Die)),
            (split.per_socket, Self::ByCpus(Level::Socket)),
            (split.per_node, Self::ByCpus(Level::Node)),
        ];
        choices
            .into_iter()
            .find_map(|(is_given, split)| is_given.then_some(split))
            .unwrap_or(Self::None)
    }
}
