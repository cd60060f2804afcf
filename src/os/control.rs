// SPDX-License-Identifier: GPL-2.0

//! A character device on which each write is one request, and a read returns the latest reply.
//!
//! A file in debugfs can do the same. Kubernetes lets an unprivileged container open a file of the
//! host's that is mounted in it, but not a device.

use super::{
    credentials::Credentials,
    debugfs::{self, Folder},
    module,
    release::{copy_to_reader, this_module},
    task,
    text::Text,
};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::{
    bindings,
    error::from_result,
    fs::{File, Kiocb},
    iov::{IovIterDest, IovIterSource},
    miscdevice::{MiscDevice, MiscDeviceOptions, MiscDeviceRegistration},
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    uaccess::{UserPtr, UserSlice},
};

/// Identifies one open file of the device. The value may be reused after the file is closed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Descriptor(usize);

/// The handler of the device's requests.
pub(crate) trait Service: Send + Sync + 'static {
    /// The length of the longest request. A longer one is cut to one byte more than this, so that
    /// the service can see that it was too long.
    const LONGEST: usize;

    /// What the service remembers about one open file between its requests.
    type FileState: Send + Unpin;

    /// Called when the device is opened. `member` is `None` for a task that may use performance
    /// counters, and otherwise the credentials of one that is in the group of the device's node.
    fn opened(&self, member: Option<Credentials>) -> Result<Self::FileState>;

    /// Carries out `request` for the current task, and puts its reply in place of the empty
    /// `reply`, even if it fails.
    fn serve(
        &self,
        descriptor: Descriptor,
        state: &mut Self::FileState,
        request: &[u8],
        reply: &mut Text,
    ) -> Result;

    /// Called when the file `descriptor` is closed for the last time. It may sleep.
    fn closed(&self, descriptor: Descriptor, state: &mut Self::FileState);
}

/// The device. It keeps the module loaded while it is open.
#[pin_data]
pub(crate) struct Device<S: Service> {
    // Dropped in this order.
    #[pin]
    registration: MiscDeviceRegistration<Connection<S>>,
    service: Arc<S>,
}

impl<S: Service> Device<S> {
    /// Creates `/dev/<name>`, with mode 0600. A second call fails with `EEXIST`, because
    /// `keep_module_for` supports only one device.
    pub(crate) fn new(name: &'static CStr, service: Arc<S>) -> Result<Pin<KBox<Self>>> {
        static IS_CREATED: AtomicU32 = AtomicU32::new(0);
        if IS_CREATED.swap(1, Relaxed) != 0 {
            return Err(EEXIST);
        }
        // The service is in place first, because the device can be opened at once.
        let device = try_pin_init!(Self {
            service,
            registration <- MiscDeviceRegistration::register(MiscDeviceOptions { name }),
        });
        KBox::pin_init(device, GFP_KERNEL)
    }
}

/// The last reply, and how much of it has been read.
#[derive(Default)]
struct Reply {
    text: Text,
    position: i64,
}

/// One open file of the device. This type is private, and only [`Device`] registers it.
#[pin_data(PinnedDrop)]
struct Connection<S: Service> {
    service: Arc<S>,
    #[pin]
    reply: Mutex<(Reply, S::FileState)>,
}

impl<S: Service> Connection<S> {
    fn new(service: &Arc<S>, member: Option<Credentials>) -> Result<Pin<KBox<Self>>> {
        let (service, state) = (service.clone(), service.opened(member)?);
        let connection = try_pin_init!(Self {
            service,
            reply <- new_mutex!((Reply::default(), state)),
        });
        KBox::pin_init(connection, GFP_KERNEL)
    }

    fn of_device(
        file: &File,
        registration: &MiscDeviceRegistration<Self>,
    ) -> Result<Pin<KBox<Self>>> {
        let member = match task::may_monitor() {
            true => None,
            false => Some(Credentials::of_group_member(file).ok_or(EPERM)?),
        };
        module::wait_until_loaded()?;
        let registration = core::ptr::from_ref(registration);
        // SAFETY: The registration is a field of a `Device`, whose service is set before it
        // registers and dropped after it unregisters, which waits for `open`, the only caller.
        let service =
            unsafe { &(*kernel::container_of!(registration, Device<S>, registration)).service };
        Self::new(service, member)
    }

    fn descriptor(&self) -> Descriptor {
        Descriptor(core::ptr::from_ref(self) as usize)
    }

    /// Carries out a request of `length` bytes, whose first bytes `fetch` copies from user space.
    fn write(&self, length: usize, fetch: impl FnOnce(&mut [u8]) -> Result) -> Result {
        let mut request = KVec::from_elem(0, length.min(S::LONGEST + 1), GFP_KERNEL_ACCOUNT)?;
        fetch(&mut request)?;
        let (reply, state) = &mut *self.reply.lock();
        *reply = Reply::default();
        self.service
            .serve(self.descriptor(), state, &request, &mut reply.text)
    }
}

#[pinned_drop]
impl<S: Service> PinnedDrop for Connection<S> {
    fn drop(self: Pin<&mut Self>) {
        self.service
            .closed(self.descriptor(), &mut self.reply.lock().1);
    }
}

#[vtable]
impl<S: Service> MiscDevice for Connection<S> {
    type Ptr = Pin<KBox<Self>>;

    fn open(file: &File, registration: &MiscDeviceRegistration<Self>) -> Result<Self::Ptr> {
        // SAFETY: This is the misc device's `open`, and it returns the call's result. `Device::new`
        // creates no second device.
        unsafe { super::release::keep_module_for(file, Self::of_device(file, registration)) }
    }

    fn write_iter(call: Kiocb<'_, Self::Ptr>, source: &mut IovIterSource<'_>) -> Result<usize> {
        let length = source.len();
        call.file().write(length, |request| {
            if source.copy_from_iter(request) != request.len() {
                return Err(EFAULT);
            }
            Ok(())
        })?;
        Ok(length)
    }

    fn read_iter(call: Kiocb<'_, Self::Ptr>, destination: &mut IovIterDest<'_>) -> Result<usize> {
        let connection = call.file();
        let (reply, _) = &mut *connection.reply.lock();
        destination.simple_read_from_buffer(&mut reply.position, reply.text.bytes())
    }
}

/// The state of an open [`ControlFile`]. It is empty until the first write.
type Opened<S> = Option<Pin<KBox<Connection<S>>>>;

/// A file in debugfs that works as the device does, for those who may use performance counters.
pub(crate) struct ControlFile<S: Service> {
    _file: debugfs::File<Arc<S>>,
}

impl<S: Service> ControlFile<S> {
    const OPERATIONS: &'static bindings::file_operations = &bindings::file_operations {
        owner: this_module(),
        open: Some(debugfs::open::<Opened<S>>),
        read: Some(Self::read),
        write: Some(Self::write),
        release: Some(debugfs::release::<Opened<S>>),
        ..pin_init::zeroed()
    };

    /// Creates the file `control` in `folder`, with mode 0600.
    pub(crate) fn new(folder: &Folder, service: Arc<S>) -> Result<Self> {
        // SAFETY: `OPERATIONS` take the inode's data as an `Arc<S>`.
        let file = unsafe { folder.create(format_args!("control"), service, Self::OPERATIONS) }?;
        Ok(Self { _file: file })
    }

    /// # Safety
    ///
    /// Only debugfs may call this, as the `write` of [`Self::OPERATIONS`].
    unsafe extern "C" fn write(
        file: *mut bindings::file,
        buffer: *const c_char,
        length: usize,
        _: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: `OPERATIONS` pairs this function with `open::<Opened<S>>` on a file created for an
        // `Arc<S>`, and debugfs holds off removal during a write.
        let (service, opened) = unsafe { debugfs::data_and_state::<Arc<S>, Opened<S>>(file) };
        from_result(|| {
            let opened = &mut *opened.lock();
            let connection = match opened {
                Some(connection) => connection,
                None => opened.insert(Connection::new(service, None)?),
            };
            let source = UserSlice::new(UserPtr::from_addr(buffer as usize), length);
            connection.write(length, |request| source.reader().read_slice(request))?;
            Ok(length as isize)
        })
    }

    /// # Safety
    ///
    /// Only debugfs may call this, as the `read` of [`Self::OPERATIONS`].
    unsafe extern "C" fn read(
        file: *mut bindings::file,
        buffer: *mut c_char,
        size: usize,
        _: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: `OPERATIONS` pairs this function with `open::<Opened<S>>` on a file created for an
        // `Arc<S>`, and debugfs holds off removal during a read.
        let (_, opened) = unsafe { debugfs::data_and_state::<Arc<S>, Opened<S>>(file) };
        let Some(connection) = &*opened.lock() else {
            return 0;
        };
        let (reply, _) = &mut *connection.reply.lock();
        copy_to_reader(reply.text.bytes(), &mut reply.position, buffer, size)
    }
}
