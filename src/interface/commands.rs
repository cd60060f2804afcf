// SPDX-License-Identifier: GPL-2.0

//! Carrying out the commands that are written to `/dev/pmccount`.

use super::{
    access::{Login, Users},
    results::Results,
};
use crate::{
    abi::{
        command::{Command, Options},
        limits,
        name::Name,
        refusal::{Coded, Refusal},
        site::Site,
    },
    errors::log_refusal,
    os::{
        control::{Descriptor, Service},
        credentials::Credentials,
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
    pub(super) users: Arc<Users>,
}

/// The settings of one open descriptor.
pub(super) struct DescriptorSettings {
    /// Set if the descriptor was opened without privilege.
    login: Option<Login>,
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
            regions: options.regions == Some(true),
            splits_interrupts: options.splits_interrupts == Some(true),
            is_quiet: settings.is_quiet,
            start: options.start.unwrap_or_default(),
            mode: options.mode,
            prefer: options.prefer,
            period: options.period,
            owner: (options.owned == Some(true)).then_some(descriptor),
            account: None,
        })
    }

    /// Carries out the command in `text`, and returns the name of the result that it was about, if
    /// any. A command that has more to say writes its whole `reply`.
    fn execute(
        &self,
        descriptor: Descriptor,
        settings: &mut DescriptorSettings,
        text: &[u8],
        reply: &mut Text,
    ) -> Result<Option<Name>, Refusal> {
        // The descriptor may have been inherited from a process with more privilege.
        if settings.login.is_none() && !task::may_monitor() {
            return Err(Refusal::NotPermitted);
        }
        let (command, login) = (Command::parse(text)?, settings.login.as_ref());
        login.map(|login| login.permit(&command)).transpose()?;
        let results = &self.results;
        let find = |name| match login {
            None => Ok(resolve(results, name)),
            Some(_) if results.is_owned_by(name, descriptor) => Ok(name),
            Some(_) => Err(Refusal::NoTarget(name)),
        };
        let about = |name, action: &dyn Fn(Name) -> Result<(), Refusal>| {
            let name = find(name)?;
            action(name).map(|()| Some(name))
        };
        let mut begin_reply = |line| writeln!(reply, "{line}").map_err(|_| Refusal::NoMemory);
        match command {
            Command::Add(pid, options) => {
                let mut request = self.request(descriptor, settings, &options)?;
                let task = task::find(pid);
                if let Some(login) = login {
                    login.confine(task.as_deref(), &mut request)?;
                }
                results
                    .add(Some(&*task.ok_or(Refusal::NoProcess(pid))?), &request)
                    .map(Some)
            }
            Command::AddAll(options) => results
                .add(None, &self.request(descriptor, settings, &options)?)
                .map(Some),
            Command::Reset(name) => about(name, &|name| results.rebase(name, Change::Reset)),
            Command::Pause(name) => about(name, &|name| results.rebase(name, Change::Pause)),
            Command::Resume(name) => about(name, &|name| results.rebase(name, Change::Resume)),
            Command::Remove(name) => about(name, &|name| results.remove(name)),
            Command::Probe(..) if !task::may_administer() => Err(Refusal::NeedsSysAdmin),
            Command::Probe(name, index, list, path) => {
                let mut sites = KVec::new();
                Site::list(list)
                    .flatten()
                    .try_for_each(|site| sites.push(site, GFP_KERNEL))?;
                about(name, &|name| results.probe(name, index, &sites, path))
            }
            Command::Show(name, suffix) => {
                begin_reply("ok")?;
                results.show(find(name)?, suffix, reply).map(|()| None)
            }
            Command::ShowCores => {
                begin_reply("ok")?;
                results.show_cores(reply).map(|()| None)
            }
            Command::Access => {
                begin_reply(if login.is_some() { "ok own" } else { "ok all" }).map(|()| None)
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

    fn opened(&self, member: Option<Credentials>) -> Result<DescriptorSettings> {
        let login = member.map(|credentials| Login::new(&self.users, credentials));
        Ok(DescriptorSettings {
            login: login.transpose()?,
            codes: false,
            is_quiet: false,
        })
    }

    fn serve(
        &self,
        descriptor: Descriptor,
        settings: &mut DescriptorSettings,
        request: &[u8],
        reply: &mut Text,
    ) -> Result {
        let outcome = self.execute(descriptor, settings, request, reply);
        if outcome.is_err() {
            reply.truncate(0);
        }
        // The command has taken effect, or has been refused, even if there is no memory for the
        // reply.
        _ = match &outcome {
            Ok(_) if !reply.bytes().is_empty() => Ok(()),
            Ok(Some(name)) => writeln!(reply, "ok {name}"),
            Ok(None) => writeln!(reply, "ok"),
            Err(refusal) if settings.codes => writeln!(reply, "{}", Coded(refusal)),
            Err(refusal) => writeln!(reply, "{refusal}"),
        };
        if !settings.is_quiet && settings.login.is_none() {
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
