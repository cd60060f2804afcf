// SPDX-License-Identifier: GPL-2.0

//! Files in debugfs.
//!
//! The `kernel` crate's files name no owning module, so closing one after `rmmod` runs code that is
//! gone. They also cannot be renamed, or fail a read with an errno.

use super::{
    module,
    release::{copy_to_reader, this_module},
    task,
    text::Text,
};
use core::ptr::{self, NonNull};
use kernel::{
    bindings,
    error::{from_err_ptr, from_result, to_result},
    new_mutex,
    prelude::*,
    str::CString,
    sync::{Arc, Mutex},
    types::ForeignOwnable,
};

/// The contents of a read-only file.
pub(crate) trait Contents: Send + Sync + 'static {
    /// Writes the whole file to `text`. It is called for each read at offset 0, and may sleep.
    fn render(&self, text: &mut Text) -> Result;
}

/// # Invariants
///
/// The pointer is a debugfs entry that this value owns.
struct Dentry(NonNull<super::bindings::dentry>);

// SAFETY: Any thread may remove a debugfs entry.
unsafe impl Send for Dentry {}
// SAFETY: A shared `Dentry` is only passed to debugfs functions, which take their own locks.
unsafe impl Sync for Dentry {}

impl Dentry {
    fn from_created(created: *mut super::bindings::dentry) -> Result<Self> {
        NonNull::new(from_err_ptr(created)?).map(Self).ok_or(ENODEV)
    }
}

impl Drop for Dentry {
    fn drop(&mut self) {
        // SAFETY: debugfs created this entry, and only this `drop` removes it. Its folder is still
        // there, because each `File` holds a reference to it.
        unsafe { super::bindings::pmccount_debugfs_remove(self.0.as_ptr()) };
    }
}

/// A folder at the top of debugfs.
pub(crate) struct Folder(Arc<Dentry>);

impl Folder {
    /// Creates the folder `name`. That fails on a kernel that has no debugfs, or has it turned off.
    pub(crate) fn new(name: &CStr) -> Result<Self> {
        // SAFETY: `name` is a C string, which debugfs copies. A null parent means the root.
        let created = unsafe {
            super::bindings::pmccount_debugfs_create_dir(name.as_char_ptr(), ptr::null_mut())
        };
        Ok(Self(Arc::new(Dentry::from_created(created)?, GFP_KERNEL)?))
    }

    /// Creates a file that shows `contents`.
    pub(crate) fn file<T: Contents>(
        &self,
        name: core::fmt::Arguments<'_>,
        contents: T,
    ) -> Result<File<T>> {
        // SAFETY: `File::<T>::OPERATIONS` take the inode's data as a `T`.
        unsafe { self.create(name, contents, File::<T>::OPERATIONS) }
    }

    /// Creates a file with mode 0400, which lockdown allows, or 0600 if it has a `write` operation.
    ///
    /// # Safety
    ///
    /// `operations` must treat the inode's data as a shared reference to a `T`.
    pub(super) unsafe fn create<T>(
        &self,
        name: core::fmt::Arguments<'_>,
        contents: T,
        operations: &'static bindings::file_operations,
    ) -> Result<File<T>> {
        let name = CString::try_from_fmt(name)?;
        let contents = KBox::new(contents, GFP_KERNEL)?;
        // SAFETY: The name is a C string, and `self` keeps the parent alive. The `File` frees
        // `contents` only after it has removed the entry, which waits for operations in progress.
        let dentry = Dentry::from_created(unsafe {
            super::bindings::pmccount_debugfs_create_file(
                name.as_char_ptr(),
                self.0 .0.as_ptr(),
                ptr::from_ref(&*contents).cast_mut().cast(),
                ptr::from_ref(operations).cast(),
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

/// The state of one open file, which is stored in its `private_data`.
type OpenState<S> = Pin<KBox<Mutex<S>>>;

/// The `open` operation, which gives the file a new state `S`.
///
/// # Safety
///
/// `file` must be a file that the VFS is opening.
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
        let opened: OpenState<S> = KBox::pin_init(new_mutex!(S::default()), GFP_KERNEL)?;
        // SAFETY: The file is being opened, so it is valid and nothing else uses it yet.
        unsafe { (*file).private_data = opened.into_foreign() };
        Ok(0)
    })
}

/// Returns the data of a file's inode, and the state of the open file.
///
/// # Safety
///
/// `file` must have been created for a `T` and opened by [`open`] for an `S`. It must not be
/// removed during `'a`, which debugfs guarantees for the length of an operation.
pub(super) unsafe fn data_and_state<'a, T, S: 'static>(
    file: *mut bindings::file,
) -> (&'a T, &'a Mutex<S>) {
    // SAFETY: `open` stored an `OpenState<S>` in `private_data`, which lasts until `release`.
    // `create` stored a `T` in `i_private`, which the `File` frees only after the entry has been
    // removed.
    unsafe {
        let opened = OpenState::<S>::borrow((*file).private_data);
        (&*(*(*file).f_inode).i_private.cast::<T>(), opened.get_ref())
    }
}

/// The `release` operation, which frees the file's state.
///
/// # Safety
///
/// `file` must have been opened by [`open`] for an `S`, and this must be its last use.
pub(super) unsafe extern "C" fn release<S: 'static>(
    _: *mut bindings::inode,
    file: *mut bindings::file,
) -> c_int {
    // SAFETY: `open` stored an `OpenState<S>` in `private_data`, and the VFS releases a file only
    // once.
    drop(unsafe { OpenState::<S>::from_foreign((*file).private_data) });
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
        // SAFETY: `self` owns the entry, and `name` is a C string.
        to_result(unsafe {
            super::bindings::pmccount_debugfs_rename(self.dentry.0.as_ptr(), name.as_char_ptr())
        })
    }

    /// # Safety
    ///
    /// Only debugfs may call this, as the `read` of [`Self::OPERATIONS`].
    unsafe extern "C" fn read(
        file: *mut bindings::file,
        buffer: *mut c_char,
        size: usize,
        position: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: `OPERATIONS` pairs this function with `open::<Option<Text>>` on a file created
        // for a `T`, and debugfs holds off removal during a read. The VFS gives this call sole use
        // of `position`.
        let ((contents, opened), position) =
            unsafe { (data_and_state::<T, Option<Text>>(file), &mut *position) };
        // The text is kept, so that a series of small reads returns one consistent version.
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
            Ok(copy_to_reader(
                shown.insert(text).bytes(),
                position,
                buffer,
                size,
            ))
        })
    }
}
