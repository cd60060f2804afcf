// SPDX-License-Identifier: GPL-2.0

//! Carrying out the commands that are written to `/dev/pmccount`.

use super::{
    access::{Login, Members},
    cores::write_cores,
    files::{cgroup_history, Kind},
    registry::Registry,
    status::write_status,
    trace::Records,
};
use crate::{
    abi::{
        code::Code,
        command::{Command, Options},
        limits,
        name::Name,
        refusal::{Coded, Refusal},
        site::Site,
        syntax,
    },
    errors::log_refusal,
    os::{
        control::{Descriptor, Service},
        credentials::Credentials,
        quota::{Quota, Shortage},
        task,
        text::Text,
    },
    span,
    targets::{Change, Manager, Owner, Probing, Request, Target},
};
use kernel::{prelude::*, sync::Arc};

/// The service behind the control device.
pub(super) struct Commands {
    pub(super) registry: Arc<Registry>,
    /// The values that `add` uses for the options that it is not given.
    pub(super) defaults: Request,
    pub(super) members: Arc<Members>,
}

/// What is kept for one open descriptor.
pub(super) struct Session {
    /// Set if the descriptor was opened without privilege.
    login: Option<Login>,
    /// The targets that end with the descriptor. They are all that a member can name.
    owned: KVec<Arc<Target>>,
    /// Whether the reply to a refused command starts with the refusal's code.
    codes: bool,
    /// Whether refusals and remarks stay out of the kernel log.
    is_quiet: bool,
}

impl Session {
    fn quota(&self) -> Quota {
        let login = self.login.as_ref();
        login.map(|login| login.quota.clone()).unwrap_or_default()
    }
}

impl Commands {
    fn manager(&self) -> &Arc<Manager> {
        &self.registry.manager
    }

    /// The target that the writer means by `name`.
    ///
    /// Targets are named by PIDs in the initial namespace. A writer in another namespace gives its own
    /// number for a process while the process lives, and afterwards the name that `add` replied with.
    /// A thread's number means its process, unless the thread is a target of its own.
    fn find(&self, session: &Session, mut name: Name) -> Result<Arc<Target>, Refusal> {
        if session.login.is_some() {
            let found = session.owned.iter().find(|target| target.name() == name);
            return found.cloned().ok_or(Refusal::NoTarget(name));
        }
        if let (true, Some(task)) = (name == Name::of(name.pid), task::find(name.pid)) {
            let (pid, tid) = task::ids(&task);
            if let Some(thread) = self.registry.find(Name::of(tid)) {
                return Ok(thread);
            }
            name = Name::of(pid);
        }
        self.registry.find(name).ok_or(Refusal::NoTarget(name))
    }

    fn request(
        &self,
        descriptor: Descriptor,
        session: &Session,
        options: &Options<'_>,
    ) -> Result<Request, Refusal> {
        let mut request = match options.events {
            Some(events) => Request::parse(events)?,
            None => Request::of(self.defaults.events.clone()),
        };
        request.threads = options.threads.unwrap_or(true);
        request.children = options
            .children
            .unwrap_or(self.defaults.children && request.threads);
        if options.details == Some(true) {
            request.details = true;
            request.namespace = current!().get_pid_ns();
        }
        request.regions = options.regions == Some(true);
        request.splits_interrupts = options.splits_interrupts == Some(true);
        request.leaves_spare = options.spare == Some(true);
        request.is_quiet = session.is_quiet;
        request.start = options.start.unwrap_or_default();
        (request.mode, request.prefer, request.period) =
            (options.mode, options.prefer, options.period);
        if options.owned == Some(true) {
            request.owner = Some(Owner::current(descriptor));
        }
        Ok(request)
    }

    /// Carries out `add` for the process `pid`, or with `None` for all tasks.
    #[inline(never)]
    fn add(
        &self,
        descriptor: Descriptor,
        session: &mut Session,
        pid: Option<u32>,
        options: &Options<'_>,
    ) -> Result<Name, Refusal> {
        let mut request = self.request(descriptor, session, options)?;
        let task = pid.and_then(task::find);
        if let Some(login) = &session.login {
            login.confine(task.as_deref(), &mut request)?;
        }
        if let (Some(pid), None) = (pid, &task) {
            return Err(Refusal::NoProcess(pid));
        }
        // Root may have removed some of them through another descriptor.
        session.owned.retain(|target| !target.is_removed());
        session.owned.reserve(1, GFP_KERNEL_ACCOUNT)?;
        let target = self.registry.add(task.as_deref(), &request)?;
        let name = target.name();
        if request.owner.is_some() {
            _ = session.owned.push_within_capacity(target);
        }
        Ok(name)
    }

    fn change(
        &self,
        descriptor: Descriptor,
        session: &Session,
        name: Name,
        change: Change,
    ) -> Result<Name, Refusal> {
        let target = self.find(session, name)?;
        target.change(change, descriptor)?;
        Ok(target.name())
    }

    fn remove(&self, session: &mut Session, name: Name) -> Result<Name, Refusal> {
        let target = self.find(session, name)?;
        self.registry.remove(&target);
        session.owned.retain(|owned| !Arc::ptr_eq(owned, &target));
        Ok(target.name())
    }

    #[inline(never)]
    fn probe(
        &self,
        session: &Session,
        name: Name,
        index: usize,
        list: &[u8],
        path: &[u8],
    ) -> Result<Name, Refusal> {
        if !task::may_administer() {
            return Err(Refusal::NeedsSysAdmin);
        }
        let (target, mut sites) = (self.find(session, name)?, KVec::new());
        for site in Site::list(list).flatten() {
            sites.push(site, GFP_KERNEL)?;
        }
        let probing = Probing {
            index,
            program: span::find_program(path, &self.registry.manager.probed_files)?,
            sites: &sites,
        };
        self.registry.probe(&target, &probing)?;
        Ok(target.name())
    }

    /// Answers `show`, for the file of the target `name` that has this `suffix`.
    fn show(
        &self,
        session: &Session,
        name: Name,
        suffix: &[u8],
        reply: &mut Text,
    ) -> Result<(), Refusal> {
        let target = self.find(session, name)?;
        let kind = Kind::all_of(&target).find(|kind| syntax::is(suffix, kind.suffix));
        let kind = kind.ok_or(Refusal::NoFile(target.name()))?;
        *reply = Text::within(&session.quota());
        writeln!(reply, "ok")?;
        kind.render(self.manager(), &target, reply)
    }

    /// Carries out the command in `text`, and returns the name of the target that it was about, if any.
    /// A command that has more to say writes its whole `reply`.
    fn execute(
        &self,
        descriptor: Descriptor,
        session: &mut Session,
        text: &[u8],
        reply: &mut Text,
    ) -> Result<Option<Name>, Refusal> {
        // The descriptor may have been inherited from a process with more privilege.
        if session.login.is_none() && !task::may_monitor() {
            return Err(Refusal::NotPermitted);
        }
        let (command, manager, quota) = (Command::parse(text)?, self.manager(), session.quota());
        if let Some(login) = &session.login {
            login.permit(&command)?;
        }
        let mut about = None;
        match command {
            Command::Add(pid, options) => {
                about = Some(self.add(descriptor, session, Some(pid), &options)?)
            }
            Command::AddAll(options) => {
                about = Some(self.add(descriptor, session, None, &options)?)
            }
            Command::Reset(name) => {
                about = Some(self.change(descriptor, session, name, Change::Reset)?)
            }
            Command::Pause(name) => {
                about = Some(self.change(descriptor, session, name, Change::Pause)?)
            }
            Command::Resume(name) => {
                about = Some(self.change(descriptor, session, name, Change::Resume)?)
            }
            Command::Remove(name) => about = Some(self.remove(session, name)?),
            Command::Probe(name, index, list, path) => {
                about = Some(self.probe(session, name, index, list, path)?)
            }
            Command::Show(name, suffix) => self.show(session, name, suffix, reply)?,
            Command::ShowCgroupsAfter(name, after) => {
                let target = self.find(session, name)?;
                writeln!(reply, "ok")?;
                cgroup_history(&target, after, reply)?;
            }
            Command::ShowCores => {
                writeln!(reply, "ok")?;
                manager.on_behalf_of(&quota, || write_cores(manager.core_map(), reply))?;
            }
            Command::ShowStatus => {
                writeln!(reply, "ok")?;
                write_status(manager, reply)?;
            }
            Command::ShowLog { is_binary } => {
                let manager = manager.clone();
                Records { manager, is_binary }.reply(reply)?;
            }
            Command::Version => writeln!(reply, "ok {}", env!("PMCCOUNT_VERSION"))?,
            Command::Access if session.login.is_some() => writeln!(reply, "ok own")?,
            Command::Access => writeln!(reply, "ok all")?,
            Command::TraceOn(options) => {
                self.registry.add_trace_files()?;
                manager.start_log(descriptor, options)?;
            }
            Command::TraceOff => manager.stop_log(descriptor, false)?,
            Command::Codes(on) => session.codes = on,
            Command::Quiet(on) => session.is_quiet = on,
            Command::Check => manager.on_behalf_of(&quota, || manager.check()),
        }
        Ok(about)
    }

    /// Writes the reply to a command that has been refused.
    #[inline(never)]
    fn explain(
        &self,
        session: &Session,
        refusal: &Refusal,
        reply: &mut Text,
    ) -> Result<(), Shortage> {
        if session.codes {
            write!(reply, "{}", Coded(refusal))?;
        } else {
            write!(reply, "{refusal}")?;
        }
        if refusal.code() == Code::CountersTaken {
            let (manager, mut separator) = (self.manager(), "; counters that pmccount holds: ");
            for (user, count) in manager.on_behalf_of(&session.quota(), || manager.holders())? {
                match user {
                    Some(user) => write!(reply, "{separator}{count} for user {user}")?,
                    None => write!(reply, "{separator}{count} for root")?,
                }
                separator = ", ";
            }
        }
        writeln!(reply)
    }
}

impl Service for Commands {
    const LONGEST: usize = limits::COMMAND_BYTES;

    type FileState = Session;

    fn opened(&self, member: Option<Credentials>) -> Result<Session> {
        let mut login = None;
        if let Some(credentials) = member {
            login = Some(Login::new(&self.members, credentials)?);
        }
        Ok(Session {
            login,
            owned: KVec::new(),
            codes: false,
            is_quiet: false,
        })
    }

    fn serve(
        &self,
        descriptor: Descriptor,
        session: &mut Session,
        request: &[u8],
        reply: &mut Text,
    ) -> Result {
        // The command has taken effect, or has been refused, even if there is no memory for the reply.
        match self.execute(descriptor, session, request, reply) {
            Ok(_) if !reply.bytes().is_empty() => {}
            Ok(Some(name)) => _ = writeln!(reply, "ok {name}"),
            Ok(None) => _ = writeln!(reply, "ok"),
            Err(refusal) => {
                *reply = Text::default();
                _ = self.explain(session, &refusal, reply);
                if !session.is_quiet && session.login.is_none() {
                    log_refusal(&refusal);
                }
                return Err(refusal.into());
            }
        }
        Ok(())
    }

    fn closed(&self, descriptor: Descriptor, session: &mut Session) {
        while let Some(target) = session.owned.pop() {
            self.registry.remove(&target);
        }
        // The log goes after the targets. Otherwise the next owner's log could include their threads.
        if session.login.is_none() {
            _ = self.manager().stop_log(descriptor, true);
        }
    }
}
