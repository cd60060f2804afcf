// SPDX-License-Identifier: GPL-2.0

//! Carrying out the commands written to `/dev/pmccount`.

use super::results::Results;
use crate::{
    abi::{
        command::{Command, Name, Options},
        limits,
        refusal::{Coded, Refusal},
    },
    os::{
        control::{Peer, Service},
        log, task,
        text::Text,
    },
    track::Request,
};
use kernel::{prelude::*, sync::Arc};

pub(super) struct Commands {
    pub(super) results: Arc<Results>,
    /// What `add` does about the options that it is not given.
    pub(super) defaults: Request,
}

/// The settings of one open descriptor.
#[derive(Default)]
pub(super) struct FileState {
    /// Whether refusals start with their code.
    codes: bool,
}

/// The result that the writer means by `name`.
///
/// Results are named in the initial namespace. A writer elsewhere gives its own number for a
/// process while that lives, and the name that `add` replied with once it is gone.
fn resolve(name: Name) -> Name {
    match task::find(name.pid).filter(|_| name == Name::of(name.pid)) {
        Some(task) => Name::of(task::pid(&task)),
        None => name,
    }
}

impl Commands {
    fn request(&self, peer: Peer, options: &Options) -> Request {
        Request {
            events: options.events.unwrap_or(self.defaults.events),
            children: options.children.unwrap_or(self.defaults.children),
            start: options.start.unwrap_or_default(),
            mode: options.mode,
            period: options.period,
            owner: (options.owned == Some(true)).then_some(peer),
        }
    }

    /// Gives the name of the result that the command was about, if any.
    fn execute(
        &self,
        peer: Peer,
        state: &mut FileState,
        text: &[u8],
    ) -> Result<Option<Name>, Refusal> {
        // The descriptor may have been handed down by someone with more privilege.
        if !task::may_monitor() {
            return Err(Refusal::NotPermitted);
        }
        let results = &self.results;
        let about = |name, action: &dyn Fn(Name) -> Result<(), Refusal>| {
            let name = resolve(name);
            action(name).map(|()| Some(name))
        };
        match Command::parse(text, crate::abi::terms::TERMS)? {
            Command::Add(pid, options) => {
                let task = task::find(pid).ok_or(Refusal::NoProcess(pid))?;
                results
                    .add(Some(&task), &self.request(peer, &options))
                    .map(Some)
            }
            Command::AddAll(options) => results.add(None, &self.request(peer, &options)).map(Some),
            Command::Reset(name) => about(name, &|name| results.reset(name)),
            Command::Remove(name) => about(name, &|name| results.remove(name)),
            Command::Function(..) if !task::may_administer() => Err(Refusal::NotAdministrator),
            Command::Function(name, offset, path) => {
                about(name, &|name| results.count_function(name, offset, path))
            }
            Command::TraceOn(options) => results.trace_on(peer, options).map(|()| None),
            Command::TraceOff => results.trace_off(peer).map(|()| None),
            Command::Codes(on) => {
                state.codes = on;
                Ok(None)
            }
            Command::Check => {
                results.check();
                Ok(None)
            }
        }
    }
}

impl Service for Commands {
    const LONGEST: usize = limits::COMMAND_BYTES;

    type FileState = FileState;

    fn hang_up(&self, peer: Peer) {
        self.results.disown(peer);
    }

    fn serve(&self, peer: Peer, state: &mut FileState, request: &[u8], reply: &mut Text) -> Result {
        // The command has taken effect, or not, whether or not there is memory for the reply.
        match self.execute(peer, state, request) {
            Ok(name) => {
                _ = match name {
                    Some(name) => writeln!(reply, "ok {name}"),
                    None => writeln!(reply, "ok"),
                };
                Ok(())
            }
            Err(refusal) => {
                _ = match state.codes {
                    true => writeln!(reply, "{}", Coded(&refusal)),
                    false => writeln!(reply, "{refusal}"),
                };
                log::refusal(&refusal);
                Err(refusal.into())
            }
        }
    }
}
