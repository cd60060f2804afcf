// SPDX-License-Identifier: GPL-2.0

//! Running commands, waiting for processes, and handling signals meanwhile.

mod ending;
mod procfs;
mod repeat;
mod running;
mod signals;

pub use ending::Ending;
pub use procfs::{processes_of, read_lossily, status_field};
pub use repeat::{repeat, Run};
pub use running::{find_program, CannotRun, Running};
pub use signals::Signals;
