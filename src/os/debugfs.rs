// SPDX-License-Identifier: GPL-2.0

//! Files in debugfs.
//!
//! The `kernel` crate's files name no owning module, so closing one after `rmmod` runs code that is
//! gone. They also cannot be renamed, or fail a read with an errno.

use super::{module, release::this_module, task, text::Text};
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

    /// Creates a file that shows `contents`.
    pub(crate) fn file<T: Contents>(
        &self,
        name: core::fmt::Arguments<'_>,
        contents: T,
    ) -> Result<File<T>> {
        // SAFETY: These operations are for a `T`.
        unsafe { self.create(name, contents, File::<T>::OPERATIONS) }
    }

    /// Creates a file with mode 0400, which lockdown allows.
    ///
    /// # Safety
    ///
    /// `operations` take the inode's data as a `T`.
    pub(super) unsafe fn create<T>(
        &self,
        name: core::fmt::Arguments<'_>,
        contents: T,
        operations: &'static bindings::file_operations,
    ) -> Result<File<T>> {
        let name = CString::try_from_fmt(name)?;
        let contents = KBox::new(contents, GFP_KERNEL)?;
        // SAFETY: The `File` keeps the data until the entry has been removed.
        let dentry = Dentry::from_created(unsafe {
            bindings::debugfs_create_file_full(
                name.as_char_ptr(),
                0o400,
                self.0 .0.as_ptr(),
                ptr::from_ref(&*contents).cast_mut().cast(),
                ptr::null(),
                operations,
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

/// What is kept for each open file.
type Opened<S> = Pin<KBox<Mutex<S>>>;

/// # Safety
///
/// `file` is being opened.
pub(super) unsafe extern "C" fn open<S: Default + Send + 'static>(
    _: *mut bindings::inode,
    file: *mut bindings::file,
) -> c_int {
    from_result(|| {
        // The mode alone would let in a root that has entered a user namespace.
        if !task::may_monitor() {
            return Err(EPERM);
        }
        module::wait_until_loaded()?;
        let opened: Opened<S> = KBox::pin_init(new_mutex!(S::default()), GFP_KERNEL)?;
        // SAFETY: Nothing else uses the file yet.
        unsafe { (*file).private_data = opened.into_foreign() };
        Ok(0)
    })
}

/// The data of a file's inode, and what is kept for this opening of it.
///
/// # Safety
///
/// `file` was created for a `T` and opened by [`open`] for an `S`, and is not removed during `'a`.
/// debugfs sees to that for the length of an operation.
pub(super) unsafe fn parts<'a, T, S: 'static>(file: *mut bindings::file) -> (&'a T, &'a Mutex<S>) {
    // SAFETY: By the function's requirements.
    unsafe {
        let opened = Opened::<S>::borrow((*file).private_data);
        (&*(*(*file).f_inode).i_private.cast::<T>(), opened.get_ref())
    }
}

/// # Safety
///
/// `file` was opened by [`open`] for an `S`, and this is its last use.
pub(super) unsafe extern "C" fn release<S: 'static>(
    _: *mut bindings::inode,
    file: *mut bindings::file,
) -> c_int {
    // SAFETY: By the function's requirements.
    drop(unsafe { Opened::<S>::from_foreign((*file).private_data) });
    0
}

impl<T: Contents> File<T> {
    const OPERATIONS: &'static bindings::file_operations = &bindings::file_operations {
        owner: this_module(),
        open: Some(open::<Option<Text>>),
        read: Some(Self::read),
        llseek: Some(bindings::default_llseek),
        release: Some(release::<Option<Text>>),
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
    /// As for [`parts`], and `position` is the caller's own.
    unsafe extern "C" fn read(
        file: *mut bindings::file,
        buffer: *mut c_char,
        size: usize,
        position: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: By the function's requirements.
        let ((contents, opened), position) =
            unsafe { (parts::<T, Option<Text>>(file), &mut *position) };
        // The text is kept, so that a reader gets one moment's however small its reads are.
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
}
