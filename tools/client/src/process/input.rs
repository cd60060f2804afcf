// SPDX-License-Identifier: GPL-2.0

//! Giving each run of a command the same standard input.

use anyhow::{bail, ensure, Context, Result};
use rustix::{
    fs::{self, inotify, FileType, SeekFrom},
    io::ioctl_fionread,
};
use std::{io::stdin, os::fd::OwnedFd};

/// This process's standard input, which a command inherits in each of its runs.
///
/// A file is rewound. A pipe can't be, and must not be read on the command's behalf, since the command may
/// not want it and a script's loop may. So it is watched, and a second run is refused if the first has read it.
#[derive(Default)]
pub struct Input(State);

#[derive(Default)]
enum State {
    /// Each run finds the input as the last one left it.
    #[default]
    AsItIs,
    /// No run has begun.
    Fresh,
    /// It is a file, and the first run began at this offset.
    File(u64),
    /// It is a pipe or a socket, and this inotify descriptor has an event once that has been read.
    Watched(OwnedFd),
    /// It is one that can't be watched, such as another user's.
    Unwatched,
}

fn watch() -> rustix::io::Result<OwnedFd> {
    let watcher = inotify::init(inotify::CreateFlags::CLOEXEC)?;
    let reads = inotify::WatchFlags::ACCESS | inotify::WatchFlags::ONESHOT;
    inotify::add_watch(&watcher, "/proc/self/fd/0", reads)?;
    Ok(watcher)
}

impl Input {
    /// The input of a command that may be run more than once. The default is never rewound or refused.
    pub fn repeated() -> Self {
        Self(State::Fresh)
    }

    /// Gets ready for a run. It fails if that run could not read what the first one did.
    pub fn rewind(&mut self) -> Result<()> {
        let has_been_read = match &self.0 {
            State::AsItIs => false,
            State::Fresh => {
                let kind = fs::fstat(stdin()).map(|file| FileType::from_raw_mode(file.st_mode));
                self.0 = match kind {
                    Ok(FileType::RegularFile | FileType::BlockDevice) => {
                        State::File(fs::tell(stdin())?)
                    }
                    Ok(FileType::Fifo | FileType::Socket) => match watch() {
                        Ok(watcher) => State::Watched(watcher),
                        Err(_) => State::Unwatched,
                    },
                    _ => State::AsItIs,
                };
                false
            }
            &State::File(start) => {
                fs::seek(stdin(), SeekFrom::Start(start))
                    .context("cannot rewind standard input")?;
                false
            }
            State::Watched(watcher) => ioctl_fionread(watcher)? != 0,
            State::Unwatched => bail!(
                "standard input is a pipe, and there is no telling whether the first run has read from it; \
                 redirect a file or /dev/null with <"
            ),
        };
        ensure!(
            !has_been_read,
            "the command has read from a pipe, so another run would not get the same input; save the input \
             in a file, and redirect that with <"
        );
        Ok(())
    }
}
