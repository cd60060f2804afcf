// SPDX-License-Identifier: GPL-2.0

//! Starting a command as the user who ran `sudo`, while this process stays root.

use anyhow::{ensure, Context, Result};
use nix::unistd::{getgrouplist, User as Account};
use rustix::{
    process::{Gid, Uid},
    thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid},
};
use std::{
    env,
    ffi::{CString, OsString},
    io,
    process::{Child, Command},
    thread,
};

/// The identity that a command is to have.
#[derive(Clone)]
pub struct User {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
    account: Option<Account>,
}

impl User {
    /// The user who ran `sudo`, if that `is_wanted`.
    pub fn of_sudo(is_wanted: bool) -> Result<Option<Self>> {
        if !is_wanted {
            return Ok(None);
        }
        // To the kernel, an ID of -1 means no change.
        let id = |name| {
            env::var(name)
                .ok()?
                .parse()
                .ok()
                .filter(|&id| id != u32::MAX)
        };
        let (uid, gid): (u32, u32) = id("SUDO_UID")
            .zip(id("SUDO_GID"))
            .context("--as-user needs SUDO_UID and SUDO_GID; run pmccount with sudo")?;
        ensure!(
            uid != 0,
            "root has run sudo, so --as-user would change nothing; run sudo as the user"
        );
        let account = Account::from_uid(uid.into()).ok().flatten();
        let groups = match &account {
            Some(account) => getgrouplist(&CString::new(&*account.name)?, gid.into())
                .context("cannot find the user's groups")?,
            None => Vec::new(),
        };
        Ok(Some(Self {
            uid: Uid::from_raw(uid),
            gid: Gid::from_raw(gid),
            groups: groups
                .iter()
                .map(|group| Gid::from_raw(group.as_raw()))
                .collect(),
            account,
        }))
    }

    /// The variables that name the user, which `sudo` has set to root's.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let of = |account: &Account| {
            [
                ("HOME", account.dir.clone().into()),
                ("USER", account.name.clone().into()),
                ("LOGNAME", account.name.clone().into()),
            ]
        };
        self.account.iter().flat_map(of).collect()
    }

    /// Starts `command` from a thread that has become this user for good.
    ///
    /// `Command::uid` would drop the user's groups. It would also fork, and the command's count would
    /// then include freeing a copy of this process.
    pub(super) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let as_user = || {
            set_thread_groups(&self.groups)?;
            set_thread_res_gid(self.gid, self.gid, self.gid)?;
            set_thread_res_uid(self.uid, self.uid, self.uid)?;
            command.spawn()
        };
        thread::scope(|scope| scope.spawn(as_user).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
