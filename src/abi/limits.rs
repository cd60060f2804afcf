// SPDX-License-Identifier: GPL-2.0

//! The limit of every size and count. docs/interface.md lists them for users.

/// Different events counted at once, by all targets together. Each takes one slot of the pool.
pub(crate) const SLOTS: usize = 8;

/// Targets, live and ended together.
pub(crate) const TARGETS: usize = 512;

/// Ended threads of one target that keep a row of their own.
pub(crate) const ENDED_ROWS: usize = 4096;

/// Ended threads, of all targets together, that are waiting for their counts to be added up.
pub(crate) const UNREAPED: u32 = 1 << 18;

/// Bytes in one command.
pub(crate) const COMMAND_BYTES: usize = 1024;

/// The largest `period`: the most that every counter, and Intel's legacy write, can be set to.
pub(crate) const PERIOD: u64 = 1 << 31;

/// The largest PID and the largest `max_threads`: Linux's own `PID_MAX_LIMIT`.
pub(crate) const TASKS: u32 = 1 << 22;

/// The size of each CPU's ring for the switch log, in KiB, unless another is asked for.
pub(crate) const DEFAULT_RING_KIB: u32 = 1024;

/// The largest such size.
pub(crate) const RING_KIB: u32 = 1 << 16;

/// Calls of a counted function that one thread can have open. The kernel's own limit is 64.
pub(crate) const CALL_DEPTH: usize = 60;
