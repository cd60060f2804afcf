// SPDX-License-Identifier: GPL-2.0

//! What a member of the device's group may do. docs/without-root.md gives the rules to users.
//!
//! A member's descriptor has a [`Login`], and every command on it passes [`Login::permit`]. The
//! limits on targets and counters are in `targets/sharing.rs`, those on memory in `os/quota.rs`, and the
//! stop at a privileged exec is in `tracker/hooks.rs`.

use crate::{
    abi::{
        command::{Command, Options},
        event::EventList,
        limits,
        mode::Mode,
        mode_choice::ModeChoice,
        refusal::Refusal,
    },
    os::{atomic_context::without_sleeping, credentials::Credentials, quota::Quota, task},
    targets::Request,
};
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{Arc, SpinLock},
    task::Task,
};

/// A user who has the device open without privilege, or whose quota is still in use.
struct Member {
    descriptors: u32,
    quota: Quota,
}

#[pin_data]
pub(super) struct Members {
    #[pin]
    list: SpinLock<KVec<Member>>,
    /// Each member's limit.
    max_threads: u32,
}

impl Members {
    /// Makes an empty list. All the members together get half of `max_threads` at most.
    pub(super) fn new(max_threads: u32) -> Result<Arc<Self>> {
        let members = pin_init!(Self {
            list <- new_spinlock!(KVec::new()),
            max_threads: limits::USER_THREADS.min(max_threads / (2 * limits::USERS as u32)),
        });
        Arc::pin_init(members, GFP_KERNEL)
    }
}

/// One descriptor of a member.
pub(super) struct Login {
    members: Arc<Members>,
    credentials: Credentials,
    pub(super) quota: Quota,
}

impl Login {
    /// Fails with `EUSERS` if there are too many members, and `EMFILE` if this one has too many
    /// descriptors.
    pub(super) fn new(members: &Arc<Members>, credentials: Credentials) -> Result<Self> {
        let (user, mut list) = (credentials.user(), members.list.lock());
        // Closing the device and opening it again must not give a member a fresh quota.
        list.retain(|member| member.descriptors != 0 || !member.quota.is_unused());
        let is_other =
            |member: &&Member| member.descriptors != 0 && member.quota.user() != Some(user);
        if list.iter().filter(is_other).count() == limits::USERS {
            return Err(Error::from_errno(-(kernel::bindings::EUSERS as c_int)));
        }
        let is_own = |member: &Member| member.quota.user() == Some(user);
        let index = list.iter().position(is_own).unwrap_or(list.len());
        if index == list.len() {
            let quota = Quota::new(user, members.max_threads as usize, without_sleeping())?;
            let descriptors = 0;
            list.push(Member { descriptors, quota }, without_sleeping())?;
        }
        let member = &mut list[index];
        if member.descriptors == limits::USER_DESCRIPTORS {
            return Err(EMFILE);
        }
        member.descriptors += 1;
        Ok(Self {
            members: members.clone(),
            credentials,
            quota: member.quota.clone(),
        })
    }

    /// Refuses `command` unless a member may send it. A command that names a target must then find
    /// it among the descriptor's own.
    pub(super) fn permit(&self, command: &Command<'_>) -> Result<(), Refusal> {
        // Otherwise a member could have a more privileged program write a command as its output.
        if !self.credentials.are_current() {
            return Err(Refusal::NeedsRoot("using another process's descriptor"));
        }
        match command {
            Command::Add(_, options) => permit_options(options),
            Command::AddAll(_) => Err(Refusal::NeedsRoot("counting every task")),
            Command::TraceOn(_) | Command::TraceOff | Command::ShowLog { .. } => {
                Err(Refusal::NeedsRoot("the switch log"))
            }
            Command::ShowStatus => Err(Refusal::NeedsRoot("the status")),
            Command::Probe(..) => Err(Refusal::NeedsSysAdmin),
            Command::Reset(_)
            | Command::Pause(_)
            | Command::Resume(_)
            | Command::Remove(_)
            | Command::Show(..)
            | Command::ShowCgroupsAfter(..)
            | Command::ShowCores
            | Command::Version
            | Command::Access
            | Command::Codes(_)
            | Command::Quiet(_)
            | Command::Check => Ok(()),
        }
    }

    /// Makes `request`, for `task`, one of this user's, or refuses it.
    pub(super) fn confine(
        &self,
        task: Option<&Task>,
        request: &mut Request,
    ) -> Result<(), Refusal> {
        // The refusal is the same whether or not another process has that number.
        if !task.is_some_and(|task| task::is_same_process(task, current!())) {
            return Err(Refusal::NeedsRoot("counting another process"));
        }
        permit_events(&request.events)?;
        request.mode = Some(ModeChoice::Only(Mode::Shared));
        request.is_quiet = true;
        request.quota = self.quota.clone();
        Ok(())
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        let mut list = self.members.list.lock();
        for member in list.iter_mut() {
            member.descriptors -= u32::from(member.quota.user() == self.quota.user());
        }
        list.retain(|member| member.descriptors != 0 || !member.quota.is_unused());
    }
}

fn permit_options(options: &Options<'_>) -> Result<(), Refusal> {
    if options.owned != Some(true) {
        return Err(Refusal::NeedsRoot("a target without owned=1"));
    }
    if options.mode == Some(ModeChoice::Only(Mode::Raw)) || options.period.is_some() {
        return Err(Refusal::NeedsRoot("raw mode"));
    }
    if options.splits_interrupts == Some(true) {
        return Err(Refusal::NeedsRoot("counting interrupts"));
    }
    Ok(())
}

fn permit_events(events: &EventList) -> Result<(), Refusal> {
    if events.iter().any(|event| event.privilege.in_kernel()) {
        return Err(Refusal::NeedsRoot("an event without :u"));
    }
    if events.iter().any(|event| event.counts_sibling_threads()) {
        return Err(Refusal::NeedsRoot("an event with any=1"));
    }
    Ok(())
}
