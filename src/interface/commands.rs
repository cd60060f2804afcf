// SPDX-License-Identifier: GPL-2.0

//! Carrying out the commands that are written to `/dev/pmccount`.

use super::results::Results;
use crate::{
    abi::{
        command::{Command, Options},
        limits,
        name::Name,
        refusal::{Coded, Refusal},
    },
    errors::log_refusal,
    os::{
        control::{Descriptor, Service},
        task,
        text::Text,
    },
    targets::{Change, Manager, Request},
};
use kernel::{prelude::*, sync::Arc};

/// The service behind the control device.
pub(super) struct Commands {
    pub(super) results: Arc<Results>,
    pub(super) manager: Arc<Manager>,
    /// The values that `add` uses for the options that it is not given.
    pub(super) defaults: Request,
}

/// The settings of one open descriptor.
#[derive(Default)]
pub(super) struct DescriptorSettings {
    /// Whether the reply to a refused command starts with the refusal's code.
    codes: bool,
    /// Whether refusals and remarks stay out of the kernel log.
    is_quiet: bool,
}

/// The result that the writer means by `name`.
///
/// Results are named by PIDs in the initial namespace. A writer in another namespace gives its own
/// number for a process while the process lives, and afterwards the name that `add` replied with.
/// A thread's number means its process, unless the thread is a target of its own.
fn resolve(results: &Results, name: Name) -> Name {
    match task::find(name.pid)
        .filter(|_| name == Name::of(name.pid))
        .map(|task| task::ids(&task))
    {
        Some((_, tid)) if results.has(Name::of(tid)) => Name::of(tid),
        Some((pid, _)) => Name::of(pid),
        None => name,
    }
}

impl Commands {
    fn request(
        &self,
        descriptor: Descriptor,
        settings: &DescriptorSettings,
        options: &Options<'_>,
    ) -> Result<Request, Refusal> {
        let default_events = || Ok(Request::of(self.defaults.events.clone()));
        let threads = options.threads.unwrap_or(true);
        Ok(Request {
            events: options
                .events
                .map_or_else(default_events, Request::parse)?
                .events,
            children: options
                .children
                .unwrap_or(self.defaults.children && threads),
            threads,
            details: options.details == Some(true),
            splits_interrupts: options.splits_interrupts == Some(true),
            is_quiet: settings.is_quiet,
            start: options.start.unwrap_or_default(),
            mode: options.mode,
            prefer: options.prefer,
            period: options.period,
            owner: (options.owned == Some(true)).then_some(descriptor),
        })
    }

    /// Carries out the command in `text`, and returns the name of the result that it was about, if
    /// any.
    fn execute(
        &self,
        descriptor: Descriptor,
        settings: &mut DescriptorSettings,
        text: &[u8],
    ) -> Result<Option<Name>, Refusal> {
        // The descriptor may have been inherited from a process with more privilege.
        if !task::may_monitor() {
            return Err(Refusal::NotPermitted);
        }
        let results = &self.results;
        let about = |name, action: &dyn Fn(Name) -> Result<(), Refusal>| {
            let name = resolve(results, name);
            action(name).map(|()| Some(name))
        };
        match Command::parse(text)? {
            Command::Add(pid, options) => {
                let request = self.request(descriptor, settings, &options)?;
                let task = task::find(pid).ok_or(Refusal::NoProcess(pid))?;
                results.add(Some(&task), &request).map(Some)
            }
            Command::AddAll(options) => results
                .add(None, &self.request(descriptor, settings, &options)?)
                .map(Some),
            Command::Reset(name) => about(name, &|name| results.rebase(name, Change::Reset)),
            Command::Pause(name) => about(name, &|name| results.rebase(name, Change::Pause)),
            Command::Resume(name) => about(name, &|name| results.rebase(name, Change::Resume)),
            Command::Remove(name) => about(name, &|name| results.remove(name)),
            Command::Function(..) if !task::may_administer() => Err(Refusal::NeedsSysAdmin),
            Command::Function(name, offset, path) => {
                about(name, &|name| results.count_function(name, offset, path))
            }
            Command::TraceOn(options) => {
                results.show_trace_files()?;
                self.manager.start_log(descriptor, options).map(|()| None)
            }
            Command::TraceOff => self.manager.stop_log(descriptor).map(|()| None),
            Command::Codes(on) => {
                settings.codes = on;
                Ok(None)
            }
            Command::Quiet(on) => {
                settings.is_quiet = on;
                Ok(None)
            }
            Command::Check => {
                self.manager.check();
                Ok(None)
            }
        }
    }
}

impl Service for Commands {
    const LONGEST: usize = limits::COMMAND_BYTES;

    type FileState = DescriptorSettings;

    fn serve(
        &self,
        descriptor: Descriptor,
        settings: &mut DescriptorSettings,
        request: &[u8],
        reply: &mut Text,
    ) -> Result {
        let outcome = self.execute(descriptor, settings, request);
        // The command has taken effect, or has been refused, even if there is no memory for the
        // reply.
        _ = match &outcome {
            Ok(Some(name)) => writeln!(reply, "ok {name}"),
            Ok(None) => writeln!(reply, "ok"),
            Err(refusal) if settings.codes => writeln!(reply, "{}", Coded(refusal)),
            Err(refusal) => writeln!(reply, "{refusal}"),
        };
        if !settings.is_quiet {
            outcome.as_ref().err().into_iter().for_each(log_refusal);
        }
        Ok(outcome.map(drop)?)
    }

    fn closed(&self, descriptor: Descriptor) {
        self.results.remove_owned_by(descriptor);
        // The log goes after the targets. Otherwise the next owner's log could include their
        // threads.
        self.manager.disown_log(descriptor);
    }
}
