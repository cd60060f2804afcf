// SPDX-License-Identifier: GPL-2.0

//! Carrying out the commands written to `/dev/pmccount`.

use super::results::Results;
use crate::{
    model::{
        command::{Command, Name},
        limits,
        refusal::Refusal,
    },
    os::{control::Service, log, task, text::Text},
    pmu,
    track::Request,
};
use kernel::{prelude::*, sync::Arc};

pub(super) struct Commands {
    pub(super) results: Arc<Results>,
    /// What `add` does about the options that it is not given.
    pub(super) defaults: Request,
}

/// The result that the writer means by `name`.
///
/// Results are named in the initial namespace. A writer elsewhere gives its own number for a
/// process while that lives, and the name that `add` replied with once it is gone.
fn resolve(name: Name) -> Name {
    match task::find(name.pid).filter(|_| name.age == 0) {
        Some(task) => Name {
            pid: task.tgid() as u32,
            age: 0,
        },
        None => name,
    }
}

impl Commands {
    fn execute(&self, text: &[u8]) -> Result<Name, Refusal> {
        // The descriptor may have been handed down by someone with more privilege.
        if !task::may_monitor() {
            return Err(Refusal::NotPermitted);
        }
        match Command::parse(text, pmu::TERMS)? {
            Command::Add(pid, options) => {
                let request = Request {
                    events: options.events.unwrap_or(self.defaults.events),
                    children: options.children.unwrap_or(self.defaults.children),
                    start: options.start.unwrap_or_default(),
                    mode: options.mode,
                };
                let task = task::find(pid).ok_or(Refusal::NoProcess(pid))?;
                self.results.add(&task, &request)
            }
            Command::Reset(name) => {
                let name = resolve(name);
                self.results.reset(name).map(|()| name)
            }
            Command::Remove(name) => {
                let name = resolve(name);
                self.results.remove(name).map(|()| name)
            }
        }
    }
}

impl Service for Commands {
    const LONGEST: usize = limits::COMMAND_BYTES;

    fn serve(&self, request: &[u8], reply: &mut Text) -> Result {
        // The command has taken effect, or not, whether or not there is memory for the reply.
        match self.execute(request) {
            Ok(name) => {
                _ = writeln!(reply, "ok {name}");
                Ok(())
            }
            Err(refusal) => {
                _ = writeln!(reply, "{refusal}");
                if log::is_allowed() {
                    log::error(format_args!("{refusal}"));
                }
                Err(refusal.into())
            }
        }
    }
}
