// SPDX-License-Identifier: GPL-2.0

//! A character device on which each write is one request, and a read returns the latest reply.

use super::{credentials::Credentials, module, task, text::Text};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::{
    fs::{File, Kiocb},
    iov::{IovIterDest, IovIterSource},
    miscdevice::{MiscDevice, MiscDeviceOptions, MiscDeviceRegistration},
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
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
    fn new(file: &File, registration: &MiscDeviceRegistration<Self>) -> Result<Pin<KBox<Self>>> {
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
        let (service, state) = (service.clone(), service.opened(member)?);
        let connection = try_pin_init!(Self {
            service,
            reply <- new_mutex!((Reply::default(), state)),
        });
        KBox::pin_init(connection, GFP_KERNEL)
    }

    fn descriptor(&self) -> Descriptor {
        Descriptor(core::ptr::from_ref(self) as usize)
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
        unsafe { super::release::keep_module_for(file, Self::new(file, registration)) }
    }

    fn write_iter(call: Kiocb<'_, Self::Ptr>, source: &mut IovIterSource<'_>) -> Result<usize> {
        let length = source.len();
        let mut request = KVec::from_elem(0, length.min(S::LONGEST + 1), GFP_KERNEL_ACCOUNT)?;
        if source.copy_from_iter(&mut request) != request.len() {
            return Err(EFAULT);
        }
        let connection = call.file();
        let (reply, state) = &mut *connection.reply.lock();
        *reply = Reply::default();
        connection
            .service
            .serve(connection.descriptor(), state, &request, &mut reply.text)?;
        Ok(length)
    }

    fn read_iter(call: Kiocb<'_, Self::Ptr>, destination: &mut IovIterDest<'_>) -> Result<usize> {
        let connection = call.file();
        let (reply, _) = &mut *connection.reply.lock();
        destination.simple_read_from_buffer(&mut reply.position, reply.text.bytes())
    }
}
