// SPDX-License-Identifier: GPL-2.0

//! A file in debugfs that is consumed as it is read, like a pipe.
//!
//! The writer is the scheduler, which must not wake anything. So a blocked reader checks for data
//! every few milliseconds, which costs the writer nothing.

use super::{
    debugfs::{self, File, Folder},
    release::{copy_to_reader, this_module},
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
};

/// How often a blocked reader checks for data, in milliseconds.
const POLL_MS: u32 = 10;

/// The most bytes that one read takes from the producer.
pub(crate) const LONGEST_READ: usize = 256 << 10;

/// Whether a stream has anything to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Ready,
    Waiting,
    Ended,
}

/// The producer of a stream's bytes. Its functions may sleep.
pub(crate) trait Producer: Send + Sync + 'static {
    /// The bytes that each open file returns first.
    fn header(&self) -> &'static [u8];

    /// Whether [`Self::take`] would give anything.
    fn flow(&self) -> Flow;

    /// Moves about `wanted` bytes, or what there is, into the empty `text`.
    fn take(&self, wanted: usize, text: &mut Text) -> Result;
}

/// A job that wakes the tasks in `poll`, so that they check for data again.
#[pin_data]
struct PollWaker {
    #[pin]
    pollers: PollCondVar,
}

impl Job for PollWaker {
    fn run(&self) {
        self.pollers.notify_all();
    }
}

/// The data of the file's inode, which all its readers share.
struct StreamData<S> {
    producer: S,
    waker: Arc<PollWaker>,
    worker: Worker,
}

/// The bytes that one open file has taken from the producer, and how many of them user space has
/// read.
#[derive(Default)]
struct ReadBuffer {
    has_header: bool,
    text: Text,
    position: i64,
}

impl ReadBuffer {
    fn is_drained(&self) -> bool {
        self.position as usize == self.text.bytes().len()
    }
}

/// A stream's file, which is removed when this is dropped.
pub(crate) struct Stream<S> {
    _file: File<StreamData<S>>,
}

impl<S: Producer> Stream<S> {
    const OPERATIONS: &'static bindings::file_operations = &bindings::file_operations {
        owner: this_module(),
        open: Some(debugfs::open::<ReadBuffer>),
        read: Some(Self::read),
        poll: Some(Self::poll),
        release: Some(debugfs::release::<ReadBuffer>),
        ..pin_init::zeroed()
    };

    /// Creates the file `name` in `folder`.
    pub(crate) fn new(folder: &Folder, name: &str, producer: S) -> Result<Self> {
        let waker = pin_init!(PollWaker { pollers <- new_poll_condvar!() });
        let waker = Arc::pin_init(waker, GFP_KERNEL)?;
        let work = kernel::new_delayed_work!("pmccount poll");
        let worker = Worker::new(work, POLL_MS, waker.clone())?;
        let data = StreamData {
            producer,
            waker,
            worker,
        };
        // SAFETY: `Self::OPERATIONS` take the inode's data as a `StreamData<S>`.
        let file = unsafe { folder.create(format_args!("{name}"), data, Self::OPERATIONS) }?;
        Ok(Self { _file: file })
    }

    /// # Safety
    ///
    /// Only debugfs may call this, as the `read` of [`Self::OPERATIONS`].
    unsafe extern "C" fn read(
        file: *mut bindings::file,
        destination: *mut c_char,
        size: usize,
        _: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: `OPERATIONS` pairs this function with `open::<ReadBuffer>` on a file created for
        // a `StreamData<S>`. debugfs keeps the file valid, and holds off its removal, during the
        // call.
        let ((stream, buffer), flags) = unsafe {
            (
                debugfs::data_and_state::<StreamData<S>, ReadBuffer>(file),
                fs::LocalFile::from_raw_file(file).flags(),
            )
        };
        from_result(|| loop {
            let mut guard = buffer.lock();
            let buffer = &mut *guard;
            if buffer.is_drained() && size != 0 {
                buffer.text.truncate(0);
                buffer.position = 0;
                if !buffer.has_header {
                    buffer.text.put(stream.producer.header())?;
                    buffer.has_header = true;
                }
                if buffer.is_drained() {
                    stream
                        .producer
                        .take(size.min(LONGEST_READ), &mut buffer.text)?;
                }
            }
            if !buffer.is_drained() || size == 0 {
                return Ok(copy_to_reader(
                    buffer.text.bytes(),
                    &mut buffer.position,
                    destination,
                    size,
                ));
            }
            drop(guard);
            match stream.producer.flow() {
                Flow::Ready => {}
                Flow::Ended => return Ok(0),
                Flow::Waiting if flags & fs::file::flags::O_NONBLOCK != 0 => return Err(EAGAIN),
                // SAFETY: A read runs in process context, and `guard` has been dropped, so it may
                // sleep.
                Flow::Waiting => _ = unsafe { bindings::msleep_interruptible(POLL_MS) },
            }
            if current!().signal_pending() {
                return Err(ERESTARTSYS);
            }
        })
    }

    /// # Safety
    ///
    /// Only debugfs may call this, as the `poll` of [`Self::OPERATIONS`].
    unsafe extern "C" fn poll(
        file: *mut bindings::file,
        table: *mut bindings::poll_table,
    ) -> bindings::__poll_t {
        // SAFETY: `OPERATIONS` pairs this function with `open::<ReadBuffer>` on a file created for
        // a `StreamData<S>`, which debugfs does not remove during the call. The VFS passes a valid
        // or null `table`, and `poll` does not use the file's position.
        let ((stream, buffer), table, file) = unsafe {
            (
                debugfs::data_and_state::<StreamData<S>, ReadBuffer>(file),
                PollTable::from_raw(table),
                fs::File::from_raw_file(file),
            )
        };
        table.register_wait(file, &stream.waker.pollers);
        let buffer = buffer.lock();
        let has_data =
            !buffer.is_drained() || !buffer.has_header && !stream.producer.header().is_empty();
        match if has_data {
            Flow::Ready
        } else {
            stream.producer.flow()
        } {
            Flow::Ready => bindings::POLLIN | bindings::POLLRDNORM,
            Flow::Ended => bindings::POLLHUP,
            Flow::Waiting => {
                stream.worker.trigger().schedule();
                0
            }
        }
    }
}
