// SPDX-License-Identifier: GPL-2.0

//! A probe on the system call that a region's marker makes. docs/internals/spans.md has the protocol.
//!
//! The call is a `prctl` that Linux does not know, so a program needs no descriptor, device or
//! privilege for it, and other system calls pay nothing. A tracepoint can neither take a page fault
//! nor set the call's result. So the answer goes in the register of the last argument, and can ask the
//! program to touch a page and try again.

use super::{
    bindings,
    probe::{callback, ProbeError, ProbeSet},
    task, uprobe,
};
use kernel::{page::PAGE_SIZE, prelude::*, sync::Arc, task::Task};

/// The `prctl` option, which is "pmcc" in ASCII.
const OPTION: c_int = 0x706d_6363;

/// The words that a marker has room for when it reads its counts. Programs are built with this number.
pub(crate) const WORDS: usize = 9;

/// A name is read in aligned pieces of this size. One cannot cross a page, or a granule of tagged
/// memory.
const PIECE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Begin,
    End,
    /// The thread wants its own counts.
    Read,
}

/// How many instructions a marker executes.
pub(crate) struct Lengths {
    /// Up to and including its system call.
    pub(crate) before: u64,
    /// After [`Answer::Done`].
    pub(crate) after: u64,
    /// After [`Answer::Touch`], up to and including its next system call.
    pub(crate) retry: u64,
}

/// Why a marker's memory could not be used.
#[derive(Clone, Copy)]
pub(crate) enum Inaccessible {
    /// Using this address would take a page fault.
    Unmapped(usize),
    /// The name is too long, or touching the address would crash the program.
    Unusable,
}

/// Of several targets' answers, the greatest is given.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Answer {
    Done,
    /// The marker is to touch this address, and make its call again.
    Touch(usize),
}

/// A marker that the current task is executing. All of it is the program's to choose.
pub(crate) struct Marker {
    pub(crate) action: Action,
    pub(crate) lengths: Lengths,
    /// The address of a name, or of room for counts.
    address: usize,
    /// The name's length, with `usize::MAX` for one that ends at a NUL. For a read, the serial
    /// number of a target.
    pub(crate) argument: usize,
    /// The address of the last probed instruction that the thread has stepped.
    pub(crate) last_stepped: usize,
    /// How many seccomp filters have let this marker through.
    pub(crate) seccomp_filters: u32,
}

impl Marker {
    fn fault_at(&self, address: usize) -> Inaccessible {
        // SAFETY: A marker is a system call, so the current task has an address space.
        let may_touch =
            unsafe { bindings::pmccount_may_touch(address, self.action == Action::Read) };
        // An answer of 0 or 1 is no address.
        if may_touch && address >= PAGE_SIZE {
            return Inaccessible::Unmapped(address);
        }
        Inaccessible::Unusable
    }

    /// Reads the name into `buffer`, which has to be longer than the name.
    pub(crate) fn name<'a>(&self, buffer: &'a mut [u8]) -> Result<&'a [u8], Inaccessible> {
        let mut length = 0;
        while length < self.argument {
            let address = self.address.wrapping_add(length);
            let end = self
                .argument
                .min(buffer.len())
                .min(length + PIECE - address % PIECE);
            let piece = &mut buffer[length..end];
            if piece.is_empty() {
                return Err(Inaccessible::Unusable);
            }
            // SAFETY: `piece` is writable for its length. The call checks the user's address, and
            // fails where it would have to sleep.
            if unsafe {
                bindings::copy_from_user_nofault(
                    piece.as_mut_ptr().cast(),
                    address as *const c_void,
                    piece.len(),
                )
            } != 0
            {
                return Err(self.fault_at(address));
            }
            match piece.iter().position(|&byte| byte == 0) {
                Some(nul) if self.argument == usize::MAX => return Ok(&buffer[..length + nul]),
                _ => length = end,
            }
        }
        buffer
            .get(..length)
            .filter(|_| length < buffer.len())
            .ok_or(Inaccessible::Unusable)
    }

    /// Writes `words` to the marker's address.
    pub(crate) fn write(&self, words: &[u64; WORDS]) -> Result<(), Inaccessible> {
        words.iter().enumerate().try_for_each(|(index, word)| {
            let address = self.address.wrapping_add(index * size_of::<u64>());
            // SAFETY: `word` is readable for its size. The call checks the user's address, and fails
            // where it would have to sleep.
            match unsafe {
                bindings::copy_to_user_nofault(
                    address as *mut c_void,
                    core::ptr::from_ref(word).cast(),
                    size_of::<u64>(),
                )
            } {
                0 => Ok(()),
                _ => Err(self.fault_at(address)),
            }
        })
    }
}

/// The handler of markers.
pub(crate) trait OnMarker: Send + Sync + 'static {
    /// The current `task` is executing `marker`. With no answer, it is left as Linux leaves it. This
    /// must not sleep.
    fn marked(&self, task: &Task, marker: &Marker) -> Option<Answer>;
}

/// Calls `data` at each marker, until the result is dropped.
pub(crate) fn probe_markers<T: OnMarker>(data: Arc<T>) -> Result<ProbeSet<T>, ProbeError> {
    let mut probes = ProbeSet::new(data);
    let callback = callback!(__traceiter_task_prctl_unknown(_, _, _, _, _), prctl::<T>);
    // SAFETY: `prctl` requires only that this tracepoint calls it.
    unsafe { probes.add(callback, |data| data) }?;
    Ok(probes)
}

/// # Safety
///
/// Only the `task_prctl_unknown` tracepoint may call this.
unsafe extern "C" fn prctl<T: OnMarker>(
    data: &T,
    option: c_int,
    request: usize,
    address: usize,
    argument: usize,
    _: usize,
) {
    let [action, before, after, retry] = (request as u32).to_le_bytes();
    let action = match (option, action) {
        (OPTION, 1) => Action::Begin,
        (OPTION, 2) => Action::End,
        (OPTION, 3) => Action::Read,
        _ => return,
    };
    let [before, after, retry] = [before, after, retry].map(u64::from);
    let marker = Marker {
        action,
        lengths: Lengths {
            before,
            after,
            retry,
        },
        address,
        // A 32-bit program's -1 is not extended on a 64-bit kernel.
        argument: if argument as u32 == u32::MAX {
            usize::MAX
        } else {
            argument
        },
        last_stepped: uprobe::last_stepped(),
        seccomp_filters: task::seccomp_filters(),
    };
    let answer = match data.marked(current!(), &marker) {
        Some(Answer::Done) => 1,
        Some(Answer::Touch(address)) => address,
        None => return,
    };
    // SAFETY: The tracepoint is in a system call of the current task, so that task's saved registers
    // are a user's.
    unsafe { bindings::pmccount_set_fifth_argument(answer) };
}
