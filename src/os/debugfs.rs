// SPDX-License-Identifier: GPL-2.0

//! Files in debugfs.
//!
//! The `kernel` crate's files name no owning module, so closing one after `rmmod` runs code that is
//! gone. They also cannot be renamed, or fail a read with an errno.

use super::{task, text::Text};
use core::ptr::{self, NonNull};
use kernel::{
    bindings,
    error::{from_err_ptr, from_result, to_result},
    new_mutex,
    prelude::*,
    str::CString,
    sync::{Arc, Mutex},
    types::ForeignOwnable,
    uaccess::UserSlice,
};

/// What a file shows.
pub(crate) trait Contents: Send + Sync + 'static {
    /// Writes all of it. This is called at each read from the start of the file, and can sleep.
    fn render(&self, text: &mut Text) -> Result;
}

/// # Invariants
///
/// The pointer is a debugfs entry that this value owns.
struct Dentry(NonNull<bindings::dentry>);

// SAFETY: debugfs locks for itself.
unsafe impl Send for Dentry {}
// SAFETY: As above.
unsafe impl Sync for Dentry {}

impl Dentry {
    fn from_created(created: *mut bindings::dentry) -> Result<Self> {
        NonNull::new(from_err_ptr(created)?).map(Self).ok_or(ENODEV)
    }
}

impl Drop for Dentry {
    fn drop(&mut self) {
        // SAFETY: By the invariant. The call waits for reads in progress, and fails later ones.
        unsafe { bindings::debugfs_remove(self.0.as_ptr()) };
    }
}

/// A folder at the top of debugfs.
pub(crate) struct Folder(Arc<Dentry>);

impl Folder {
    /// Creates it.
    pub(crate) fn new(name: &CStr) -> Result<Self> {
        // SAFETY: The name is copied.
        let created = unsafe { bindings::debugfs_create_dir(name.as_char_ptr(), ptr::null_mut()) };
        Ok(Self(Arc::new(Dentry::from_created(created)?, GFP_KERNEL)?))
    }

    /// Creates a file with mode 0400, which lockdown allows.
    pub(crate) fn file<T: Contents>(
        &self,
        name: core::fmt::Arguments<'_>,
        contents: T,
    ) -> Result<File<T>> {
        let name = CString::try_from_fmt(name)?;
        let contents = KBox::new(contents, GFP_KERNEL)?;
        // SAFETY: The operations take the inode's data as a `T`, and the `File` keeps that until
        // the entry has been removed.
        let dentry = Dentry::from_created(unsafe {
            bindings::debugfs_create_file_full(
                name.as_char_ptr(),
                0o400,
                self.0 .0.as_ptr(),
                ptr::from_ref(&*contents).cast_mut().cast(),
                ptr::null(),
                File::<T>::OPERATIONS,
            )
        })?;
        Ok(File {
            dentry,
            _contents: contents,
            _folder: self.0.clone(),
        })
    }
}

/// A file. It keeps the module loaded while it is open.
pub(crate) struct File<T> {
    // Dropped in this order.
    dentry: Dentry,
    _contents: KBox<T>,
    _folder: Arc<Dentry>,
}

/// What one reader is reading, so that it gets one moment's text however small its reads are.
type Opened = Pin<KBox<Mutex<Option<Text>>>>;

impl<T: Contents> File<T> {
    const OPERATIONS: &'static bindings::file_operations = &bindings::file_operations {
        owner: kernel::module::this_module::<crate::LocalModule>().as_ptr(),
        open: Some(Self::open),
        read: Some(Self::read),
        llseek: Some(bindings::default_llseek),
        release: Some(Self::release),
        ..pin_init::zeroed()
    };

    /// Gives the file another name in its folder.
    pub(crate) fn rename(&self, name: core::fmt::Arguments<'_>) -> Result {
        let name = CString::try_from_fmt(name)?;
        // SAFETY: The entry is live, and the format takes one string.
        to_result(unsafe {
            bindings::debugfs_change_name(
                self.dentry.0.as_ptr(),
                c"%s".as_char_ptr(),
                name.as_char_ptr(),
            )
        })
    }

    /// # Safety
    ///
    /// `file` is being opened.
    unsafe extern "C" fn open(_: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        from_result(|| {
            // The mode alone would let in a root that has entered a user namespace.
            if !task::may_monitor() {
                return Err(EPERM);
            }
            let opened: Opened = KBox::pin_init(new_mutex!(None), GFP_KERNEL)?;
            // SAFETY: Nothing else uses the file yet.
            unsafe { (*file).private_data = opened.into_foreign() };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// `file` was opened by [`Self::open`] and is not removed, and `position` is the caller's own.
    unsafe extern "C" fn read(
        file: *mut bindings::file,
        buffer: *mut c_char,
        size: usize,
        position: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: By the function's requirements, which debugfs meets by making removal wait.
        let (opened, contents, position) = unsafe {
            let contents = &*(*(*file).f_inode).i_private.cast::<T>();
            (
                Opened::borrow((*file).private_data),
                contents,
                &mut *position,
            )
        };
        from_result(|| {
            let mut shown = opened.lock();
            let text = match shown.take() {
                Some(text) if *position != 0 => text,
                _ => {
                    let mut text = Text::default();
                    contents.render(&mut text)?;
                    text
                }
            };
            let mut writer = UserSlice::new(UserPtr::from_ptr(buffer.cast()), size).writer();
            Ok(writer.write_slice_file(shown.insert(text).bytes(), position)? as isize)
        })
    }

    /// # Safety
    ///
    /// `file` was opened by [`Self::open`], and this is its last use.
    unsafe extern "C" fn release(_: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: By the function's requirements.
        drop(unsafe { Opened::from_foreign((*file).private_data) });
        0
    }
}
