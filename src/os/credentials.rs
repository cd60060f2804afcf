// SPDX-License-Identifier: GPL-2.0

//! The credentials of an unprivileged task that has opened a device.

use super::bindings;
use kernel::{cred::Credential, fs::File, sync::aref::ARef};

pub(crate) struct Credentials(ARef<Credential>);

// Before Linux 7.0, a reference that is counted is `Unpin` only if what it refers to is.
impl Unpin for Credentials {}

impl Credentials {
    /// The credentials of the current task, which is opening `file`, if an administrator has given
    /// the file to one of the task's groups. Root's group does not count, since a node starts in it.
    pub(super) fn of_group_member(file: &File) -> Option<Self> {
        // SAFETY: The reference keeps the file and its inode alive.
        unsafe { bindings::pmccount_is_in_group_of(file.as_ptr().cast()) }
            .then(|| Self(file.cred().into()))
    }

    /// The user whose limits apply. All the IDs in a user's namespace count as that user.
    pub(crate) fn user(&self) -> u32 {
        // SAFETY: The reference keeps the credentials alive, and they keep their namespaces.
        unsafe { bindings::pmccount_responsible_user(self.0.as_ptr().cast()) }
    }

    /// Whether the current task has these very credentials. Threads share them, and a fork or an exec
    /// makes new ones. So this is false in any other process or program that has the file.
    pub(crate) fn are_current(&self) -> bool {
        // SAFETY: The shim only compares the pointer.
        unsafe { bindings::pmccount_are_current_credentials(self.0.as_ptr().cast()) }
    }
}
