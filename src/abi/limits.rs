// SPDX-License-Identifier: GPL-2.0

//! The module's limits on sizes and counts. docs/interface.md lists them for users.

/// The most different events that all targets together can count at once. Each event takes one slot
/// of the counter pool.
pub const SLOTS: usize = 8;

/// The most kinds of core that a machine may have, and so the most parts of an event.
pub const KINDS: usize = 4;

/// The most targets, including those that have ended but have not been removed.
pub const TARGETS: usize = 512;

/// The most ended threads of one target that keep their own row in `<pid>.threads`.
pub const ENDED_ROWS: usize = 4096;

/// With `details=1`, the most programs whose later ended threads are summed in a row of their own.
pub const ENDED_PROGRAM_ROWS: usize = 256;

/// The most program names that have a row in one target's `.programs`.
pub const PROGRAM_ROWS: usize = 4096;

/// The most cgroups that have a row in `all.cgroups`, and the longest path of one, in bytes.
pub const CGROUP_ROWS: usize = 1 << 16;
pub const CGROUP_PATH_BYTES: usize = 4096;

/// The most bytes that the paths in `all.cgroups` take together.
pub const ALL_CGROUP_PATH_BYTES: usize = 16 << 20;

/// The most cgroups whose final counts are kept for `show all.cgroups after=N` once the kernel has freed them.
pub const FREED_CGROUP_ROWS: usize = 4096;

/// The most ended threads whose memory can be waiting to be freed.
pub const UNREAPED: u32 = 1 << 18;

/// The longest command, in bytes.
pub const COMMAND_BYTES: usize = 1024;

/// The largest `period`. Every supported counter can be preloaded with it, even through Intel's
/// legacy MSRs, which take only 32 bits of a write.
pub const PERIOD: u64 = 1 << 31;

/// The largest PID and the largest `max_threads`: Linux's own `PID_MAX_LIMIT`.
pub const TASKS: u32 = 1 << 22;

/// The default size of each CPU's ring buffer for the switch log, in KiB.
pub const DEFAULT_RING_KIB: u32 = 1024;

/// The largest size of such a ring buffer, in KiB.
pub const RING_KIB: u32 = 1 << 16;

/// The most nested calls of a counted function that are tracked for one thread.
pub const CALL_DEPTH: usize = 60;

/// The most functions of one target, and the most instructions that are probed for them together.
pub const FUNCTIONS: usize = 8;
pub const SITES: usize = 1024;

/// The most regions of one target, and the longest name of one, in bytes.
pub const REGIONS: usize = 256;
pub const REGION_NAME_BYTES: usize = 127;

/// The most regions that one thread can be in.
pub const REGION_DEPTH: usize = 32;

/// The most unprivileged users who can have the control device open.
pub const USERS: usize = 16;

/// The most descriptors, targets and different events of one such user. The targets come on top of
/// [`TARGETS`].
pub const USER_DESCRIPTORS: u32 = 16;
pub const USER_TARGETS: usize = 48;
pub const USER_EVENTS: usize = 4;

/// The most threads of one such user, once for each target that has them. A small `max_threads` lowers it.
pub const USER_THREADS: u32 = 8192;

/// What such a user has a quota of. All but the first are bytes of the kernel's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Threads,
    /// Threads that are followed, and those that have ended and are waiting to be freed.
    ThreadMemory,
    /// The rows of programs and of ended threads.
    Rows,
    Regions,
    Replies,
}

impl Resource {
    pub const COUNT: usize = Self::Replies as usize + 1;

    /// The quota in bytes, or `None` for the number of threads.
    pub fn limit(self) -> Option<usize> {
        match self {
            Self::Threads => None,
            Self::ThreadMemory => Some(12 << 20),
            Self::Rows | Self::Regions => Some(4 << 20),
            Self::Replies => Some(10 << 20),
        }
    }

    /// What the quota is of, for a refusal.
    pub fn name(self) -> &'static str {
        match self {
            Self::Threads | Self::ThreadMemory => "threads",
            Self::Rows => "rows",
            Self::Regions => "regions",
            Self::Replies => "replies",
        }
    }
}
