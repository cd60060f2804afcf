// SPDX-License-Identifier: GPL-2.0

//! Running commands, waiting for processes, and handling signals meanwhile.

mod ending;
mod input;
mod launch;
mod procfs;
mod repeat;
mod running;
mod signals;
mod user;

pub use ending::{describe_signal, Ending};
pub use input::Input;
pub use launch::{find_program, wait_and_become, CannotRun, Launch, Stream};
pub(crate) use procfs::{children_of, processes_of, read_proc};
pub use procfs::{mount_point, read_lossily, threads_of};
pub use repeat::{repeat, Run, Runs};
pub use running::Running;
pub(crate) use signals::Woken;
pub use signals::{has_been_signalled, has_room, keep_exit_statuses, Role, Signals};
pub use user::User;
