// SPDX-License-Identifier: GPL-2.0

//! What a member of the device's group may do. docs/without-root.md gives the rules to users.
//!
//! A member's descriptor has a [`Login`], and every command on it passes [`Login::permit`]. The
//! limits on targets and events are in `targets/list.rs`, and the stop at a privileged exec is in
//! `tracker/membership.rs`.

use crate::{
    abi::{
        command::{Command, Options},
        event::EventList,
        limits,
        mode::Mode,
        mode_choice::ModeChoice,
        refusal::Refusal,
    },
    os::{credentials::Credentials, task},
    targets::Request,
    tracker::Account,
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    task::Task,
};

/// A user who has the device open without privilege.
struct User {
    id: u32,
    descriptors: u32,
    account: Arc<Account>,
}

#[pin_data]
pub(super) struct Users {
    #[pin]
    users: Mutex<KVec<User>>,
    /// Each user's limit.
    max_threads: u32,
}

impl Users {
    /// Makes an empty list. All the users together get half of `max_threads`.
    pub(super) fn new(max_threads: u32) -> Result<Arc<Self>> {
        let users = pin_init!(Self {
            users <- new_mutex!(KVec::new()),
            max_threads: max_threads / (2 * limits::USERS as u32),
        });
        Arc::pin_init(users, GFP_KERNEL)
    }
}

/// One descriptor of an unprivileged user.
pub(super) struct Login {
    users: Arc<Users>,
    credentials: Credentials,
    account: Arc<Account>,
}

impl Login {
    /// Fails with `EUSERS` if there are too many users, and `EMFILE` if this one has too many
    /// descriptors.
    pub(super) fn new(users: &Arc<Users>, credentials: Credentials) -> Result<Self> {
        let (mut list, id) = (users.users.lock(), credentials.user());
        let index = list
            .iter()
            .position(|user| user.id == id)
            .unwrap_or(list.len());
        if index == limits::USERS {
            return Err(Error::from_errno(-(kernel::bindings::EUSERS as c_int)));
        }
        if index == list.len() {
            let (descriptors, account) =
                (0, Arc::new(Account::new(users.max_threads), GFP_KERNEL)?);
            list.push(
                User {
                    id,
                    descriptors,
                    account,
                },
                GFP_KERNEL,
            )?;
        }
        let user = &mut list[index];
        if user.descriptors == limits::USER_DESCRIPTORS {
            return Err(EMFILE);
        }
        user.descriptors += 1;
        Ok(Self {
            users: users.clone(),
            credentials,
            account: user.account.clone(),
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
            Command::TraceOn(_) | Command::TraceOff => Err(Refusal::NeedsRoot("the switch log")),
            Command::Probe(..) => Err(Refusal::NeedsSysAdmin),
            Command::Reset(_)
            | Command::Pause(_)
            | Command::Resume(_)
            | Command::Remove(_)
            | Command::Show(..)
            | Command::ShowCores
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
        request.account = Some(self.account.clone());
        Ok(())
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        self.users.users.lock().retain(|user| {
            user.descriptors -= u32::from(Arc::ptr_eq(&user.account, &self.account));
            user.descriptors != 0
        });
    }
}

fn permit_options(options: &Options<'_>) -> Result<(), Refusal> {
    let is_raw = options.mode == Some(ModeChoice::Only(Mode::Raw));
    let forbidden = [
        (options.owned != Some(true), "a target without owned=1"),
        (is_raw || options.period.is_some(), "raw mode"),
        (
            options.splits_interrupts == Some(true),
            "counting interrupts",
        ),
    ];
    match forbidden
        .into_iter()
        .find(|&(is_asked_for, _)| is_asked_for)
    {
        Some((_, what)) => Err(Refusal::NeedsRoot(what)),
        None => Ok(()),
    }
}

fn permit_events(events: &EventList) -> Result<(), Refusal> {
    if events.iter().any(|event| event.privilege.in_kernel()) {
        return Err(Refusal::NeedsRoot("an event without :u"));
    }
    match events.iter().any(|event| event.counts_sibling_threads()) {
        true => Err(Refusal::NeedsRoot("an event with any=1")),
        false => Ok(()),
    }
}
