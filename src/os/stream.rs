// SPDX-License-Identifier: GPL-2.0

//! A file in debugfs that is consumed as it is read, like a pipe.
//!
//! The writer is the scheduler, which must not wake anything. So a reader that waits looks again
//! every few milliseconds, and costs the writer nothing.

use super::{
    debugfs::{self, File, Folder},
    release::this_module,
    text::Text,
    worker::{Job, Worker},
};
use kernel::{
    bindings,
    error::from_result,
    fs, new_poll_condvar,
    prelude::*,
    sync::{
        poll::{PollCondVar, PollTable},
        Arc,
    },
    uaccess::UserSlice,
};

/// How often a reader that is waiting looks again, in milliseconds.
const POLL_MS: u32 = 10;

/// The most that one read takes.
const LONGEST_READ: usize = 256 << 10;

/// Whether a stream has anything to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Ready,
    Waiting,
    Ended,
}

/// What a stream's bytes come from. Its functions can sleep.
pub(crate) trait Source: Send + Sync + 'static {
    /// What each opening of the file starts with.
    fn header(&self) -> &'static [u8];

    /// Whether [`Self::take`] would give anything.
    fn flow(&self) -> Flow;

    /// Moves about `wanted` bytes, or what there is, into the empty `text`.
    fn take(&self, wanted: usize, text: &mut Text) -> Result;
}

/// Wakes whoever is in `poll`.
#[pin_data]
struct Alarm {
    #[pin]
    pollers: PollCondVar,
}

impl Job for Alarm {
    fn run(&self) {
        self.pollers.notify_all();
    }
}

struct Shared<S> {
    source: S,
    alarm: Arc<Alarm>,
    worker: Worker,
}

/// What one reader has taken and not yet been given.
#[derive(Default)]
struct Taken {
    begun: bool,
    text: Text,
    given: i64,
}

impl Taken {
    fn is_used_up(&self) -> bool {
        self.given as usize == self.text.bytes().len()
    }
}

/// The file.
pub(crate) struct Stream<S> {
    _file: File<Shared<S>>,
}

impl<S: Source> Stream<S> {
    const OPERATIONS: &'static bindings::file_operations = &bindings::file_operations {
        owner: this_module(),
        open: Some(debugfs::open::<Taken>),
        read: Some(Self::read),
        poll: Some(Self::poll),
        release: Some(debugfs::release::<Taken>),
        ..pin_init::zeroed()
    };

    /// Creates it.
    pub(crate) fn new(folder: &Folder, name: &str, source: S) -> Result<Self> {
        let alarm = pin_init!(Alarm { pollers <- new_poll_condvar!() });
        let alarm = Arc::pin_init(alarm, GFP_KERNEL)?;
        let worker = Worker::new(
            kernel::new_delayed_work!("pmccount poll"),
            POLL_MS,
            alarm.clone(),
        )?;
        // SAFETY: These operations are for a `Shared<S>`.
        let file = unsafe {
            folder.create(
                format_args!("{name}"),
                Shared {
                    source,
                    alarm,
                    worker,
                },
                Self::OPERATIONS,
            )
        }?;
        Ok(Self { _file: file })
    }

    /// # Safety
    ///
    /// As for [`debugfs::parts`].
    unsafe extern "C" fn read(
        file: *mut bindings::file,
        buffer: *mut c_char,
        size: usize,
        _: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: By the function's requirements.
        let ((shared, taken), flags) = unsafe {
            (
                debugfs::parts::<Shared<S>, Taken>(file),
                fs::LocalFile::from_raw_file(file).flags(),
            )
        };
        from_result(|| loop {
            let mut guard = taken.lock();
            let taken = &mut *guard;
            if taken.is_used_up() && size != 0 {
                taken.text.truncate(0);
                taken.given = 0;
                if !taken.begun {
                    taken.text.put(shared.source.header())?;
                    taken.begun = true;
                }
                if taken.is_used_up() {
                    shared
                        .source
                        .take(size.min(LONGEST_READ), &mut taken.text)?;
                }
            }
            if !taken.is_used_up() || size == 0 {
                let mut writer = UserSlice::new(UserPtr::from_ptr(buffer.cast()), size).writer();
                return Ok(writer.write_slice_file(taken.text.bytes(), &mut taken.given)? as isize);
            }
            drop(guard);
            match shared.source.flow() {
                Flow::Ready => {}
                Flow::Ended => return Ok(0),
                Flow::Waiting if flags & fs::file::flags::O_NONBLOCK != 0 => return Err(EAGAIN),
                // SAFETY: A read can sleep.
                Flow::Waiting => _ = unsafe { bindings::msleep_interruptible(POLL_MS) },
            }
            if current!().signal_pending() {
                return Err(ERESTARTSYS);
            }
        })
    }

    /// # Safety
    ///
    /// As for [`debugfs::parts`], and `table` is the caller's or null.
    unsafe extern "C" fn poll(
        file: *mut bindings::file,
        table: *mut bindings::poll_table,
    ) -> bindings::__poll_t {
        // SAFETY: By the function's requirements. `poll` does not use the file's position.
        let ((shared, taken), table, file) = unsafe {
            (
                debugfs::parts::<Shared<S>, Taken>(file),
                PollTable::from_raw(table),
                fs::File::from_raw_file(file),
            )
        };
        table.register_wait(file, &shared.alarm.pollers);
        let taken = taken.lock();
        let has_some = !taken.is_used_up() || !taken.begun && !shared.source.header().is_empty();
        match if has_some {
            Flow::Ready
        } else {
            shared.source.flow()
        } {
            Flow::Ready => bindings::POLLIN | bindings::POLLRDNORM,
            Flow::Ended => bindings::POLLHUP,
            Flow::Waiting => {
                shared.worker.trigger().schedule();
                0
            }
        }
    }
}
