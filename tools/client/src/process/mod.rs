// SPDX-License-Identifier: GPL-2.0

//! Running commands, waiting for processes, and handling signals meanwhile.

mod ending;
mod procfs;
mod running;
mod signals;
mod user;

pub use ending::{describe_signal, Ending};
pub use procfs::{children_of, mount_point, processes_of, read_lossily, status_field, threads_of};
pub use running::{find_program, wait_and_become, CannotRun, Running};
pub use signals::{keep_exit_statuses, Role, Signals, Woken, SIGNALLED};
pub use user::User;
