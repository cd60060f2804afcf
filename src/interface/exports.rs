// SPDX-License-Identifier: GPL-2.0

//! The API for other modules. `include/pmccount.h` declares these functions, and `os/shims.c`
//! exports them.
//!
//! C callers hold raw pointers, so this is the one file above `sync` and `pmu` that has `unsafe`
//! code.

#![allow(unsafe_code)]

use crate::{
    errors::log_refusal,
    os::{
        cpu::{self, Local},
        module,
    },
    pmu::EventReader,
    sync::try_lock::TryLock,
    targets::{Manager, Request, SetReader, Target},
};
use kernel::{error::from_result, prelude::*, sync::Arc};

/// The flag `PMCCOUNT_TASKS`.
const TASKS: c_uint = 1;

/// The manager that sets are opened from, while an [`Api`] exists.
static MANAGER: TryLock<Option<Arc<Manager>>> = TryLock::new(None);

/// Runs `action` on [`MANAGER`]. Whoever holds that lock has interrupts off and is quick.
fn with_manager<R>(mut action: impl FnMut(&mut Option<Arc<Manager>>) -> R) -> R {
    loop {
        if let Some(result) = cpu::run_here(|_| MANAGER.try_with(&mut action)) {
            return result;
        }
        core::hint::spin_loop();
    }
}

/// While this exists, other modules can open sets. An open set has its own reference to the
/// manager.
pub(super) struct Api(());

impl Api {
    pub(super) fn new(manager: Arc<Manager>) -> Self {
        with_manager(|place| place.replace(manager.clone()));
        Self(())
    }
}

impl Drop for Api {
    fn drop(&mut self) {
        // The reference is dropped out here, where the manager's own drop can sleep.
        drop(with_manager(Option::take));
    }
}

/// What C knows as `struct pmccount_set`.
struct OpenSet {
    reader: SetReader,
    manager: Arc<Manager>,
    target: Arc<Target>,
    /// It keeps pmccount loaded even if the caller unloads without closing the set.
    module: module::Reference,
}

fn open(events: &CStr, flags: c_uint) -> Result<KBox<OpenSet>> {
    if flags & !TASKS != 0 {
        return Err(EINVAL);
    }
    let manager = with_manager(|manager| manager.clone()).ok_or(EINVAL)?;
    let room = KBox::new_uninit(GFP_KERNEL)?;
    let (target, reader) = Request::parse(events.to_bytes())
        .and_then(|request| manager.add_kernel_set(&request, flags & TASKS != 0))
        .inspect_err(log_refusal)?;
    let module = module::Reference::new().inspect_err(|_| manager.remove(&target))?;
    Ok(room.write(OpenSet {
        reader,
        manager,
        target,
        module,
    }))
}

/// # Safety
///
/// `events` is null or a C string.
#[no_mangle]
unsafe extern "C" fn pmccount_open(events: *const c_char, flags: c_uint) -> *mut OpenSet {
    if events.is_null() {
        return EINVAL.to_ptr();
    }
    // SAFETY: `events` is not null, so the caller has passed a C string.
    let events = unsafe { CStr::from_char_ptr(events) };
    open(events, flags).map_or_else(Error::to_ptr, KBox::into_raw)
}

/// # Safety
///
/// `set` came from [`pmccount_open`], and this is its last use. The caller is another module that
/// links to this function.
#[no_mangle]
unsafe extern "C" fn pmccount_close(set: *mut OpenSet) {
    // SAFETY: `pmccount_open` made the pointer from a box, and nothing uses the pointer after this.
    let set = KBox::into_inner(unsafe { KBox::from_raw(set) });
    set.manager.remove(&set.target);
    // SAFETY: The kernel keeps a module loaded while another, the caller, links to its symbols.
    unsafe { set.module.put() };
}

#[no_mangle]
extern "C" fn pmccount_size(set: &OpenSet) -> c_uint {
    set.reader.events.len() as c_uint
}

#[no_mangle]
extern "C" fn pmccount_event_of(set: &OpenSet, index: c_uint) -> Option<&EventReader> {
    set.reader.events.get(index as usize)
}

/// Returns this CPU's count, or a negative errno. A count would take decades to reach the sign bit.
///
/// # Safety
///
/// The caller runs on CPU `cpu` with interrupts off.
#[no_mangle]
unsafe extern "C" fn __pmccount_read_event(event: &EventReader, cpu: c_uint) -> i64 {
    // SAFETY: The caller runs on `cpu`, and keeps interrupts off until this returns.
    match event.read_quickly(&unsafe { Local::on(cpu) }) {
        Some(count) => count as i64,
        // SAFETY: The caller keeps interrupts off until this returns.
        None => unsafe { read_event_slowly(event) },
    }
}

/// The rest of [`__pmccount_read_event`]. It is apart so that the quick way saves no registers.
///
/// # Safety
///
/// Interrupts are off.
#[cold]
#[inline(never)]
unsafe extern "C" fn read_event_slowly(event: &EventReader) -> i64 {
    // SAFETY: The caller keeps interrupts off until this returns.
    let count = event.read(&unsafe { Local::here() });
    count.map_or(EIO.to_errno().into(), |count| count as i64)
}

/// # Safety
///
/// The caller runs on CPU `cpu` with interrupts off, and `counts` has room for the set's events.
#[no_mangle]
unsafe extern "C" fn __pmccount_read_cpu(
    set: &OpenSet,
    counts: *mut u64,
    cpu: c_uint,
    nmi: bool,
) -> c_int {
    let count = match &*set.reader.events {
        // SAFETY: The caller runs on `cpu`, and keeps interrupts off until this returns.
        [event] if !nmi => event.read_quickly(&unsafe { Local::on(cpu) }),
        _ => None,
    };
    let Some(count) = count else {
        // SAFETY: `read` has the same requirements as this function.
        return unsafe { read::<false>(set, counts, cpu, nmi) };
    };
    // SAFETY: `counts` has room for the set's one event.
    unsafe { counts.write(count) };
    0
}

/// # Safety
///
/// The caller runs on CPU `cpu` with interrupts off, and `counts` has room for the set's events.
#[no_mangle]
unsafe extern "C" fn __pmccount_read_task(
    set: &OpenSet,
    counts: *mut u64,
    cpu: c_uint,
    nmi: bool,
) -> c_int {
    // SAFETY: `read` has the same requirements as this function.
    unsafe { read::<true>(set, counts, cpu, nmi) }
}

/// Reads the counts of the current task if `TASK`, and otherwise those of this CPU.
///
/// # Safety
///
/// The caller runs on CPU `cpu` with interrupts off, and `counts` has room for the set's events.
#[inline(never)]
unsafe extern "C" fn read<const TASK: bool>(
    set: &OpenSet,
    counts: *mut u64,
    cpu: c_uint,
    nmi: bool,
) -> c_int {
    // SAFETY: The caller runs on `cpu`, and keeps interrupts off until this returns.
    let local = unsafe { Local::on(cpu) };
    // SAFETY: `counts` has room for this many values, and `MaybeUninit` lets them be uninitialised.
    let counts = unsafe { core::slice::from_raw_parts_mut(counts.cast(), set.reader.events.len()) };
    let read = if TASK {
        SetReader::read_task
    } else {
        SetReader::read_cpu
    };
    from_result(|| read(&set.reader, &local, nmi, counts).map(|()| 0))
}
