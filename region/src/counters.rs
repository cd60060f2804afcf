// SPDX-License-Identifier: MIT

//! Reading the current thread's own counts.

use crate::marker::{self, Words};
use std::{
    fs::{self, File},
    io::{Error, Read, Result, Write},
    marker::PhantomData,
    ops::Deref,
};

/// The count of each event, in the order in which [`Counters::open`] was given them.
#[derive(Clone, Copy, Debug)]
pub struct Counts(Words);

impl Counts {
    /// What has been counted from `earlier` on.
    pub fn since(mut self, earlier: &Self) -> Self {
        for (now, then) in self.0.iter_mut().zip(earlier.0).skip(1) {
            // A CPU may count fewer instructions for a read than have been taken off for it.
            *now = (now.wrapping_sub(then) as i64).max(0) as u64;
        }
        self
    }
}

impl Deref for Counts {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        &self.0[1..=self.0[0] as usize]
    }
}

/// Counts events in the thread that has opened it. That needs the module to be loaded, and root or
/// the group `pmccount`.
pub struct Counters {
    device: File,
    /// The module's name for the target, which ends with its serial number.
    name: String,
    serial: usize,
    _stays_in_its_thread: PhantomData<*const ()>,
}

/// Sends a command to the module, and returns what follows `ok` in the reply.
fn send(mut device: &File, command: &str) -> Result<String> {
    let (written, mut reply) = (device.write(command.as_bytes()), String::new());
    device.read_to_string(&mut reply)?;
    match written {
        Ok(_) => Ok(reply.trim_start_matches("ok").trim().into()),
        Err(error) => Err(Error::new(
            error.kind(),
            format!("pmccount: {}", reply.trim()),
        )),
    }
}

impl Counters {
    /// Starts to count `events`, which are spelled as for the module, such as `instructions:u`.
    pub fn open(events: &[&str]) -> Result<Self> {
        let device = File::options()
            .read(true)
            .write(true)
            .open("/dev/pmccount")
            .map_err(|error| {
                let remedy = "load the module, and be root or in the group pmccount";
                Error::new(
                    error.kind(),
                    format!("cannot open /dev/pmccount ({error}); {remedy}"),
                )
            })?;
        let thread = fs::read_link("/proc/thread-self")?;
        let thread = thread.file_name().unwrap_or_default().to_string_lossy();
        let options = "threads=0 owned=1 regions=1 prefer=shared";
        let name = send(
            &device,
            &format!("add {thread} {options} events={}", events.join(",")),
        )?;
        let serial = name
            .rsplit('@')
            .next()
            .unwrap_or_default()
            .parse()
            .map_err(Error::other)?;
        let counters = Self {
            device,
            name,
            serial,
            _stays_in_its_thread: PhantomData,
        };
        match counters.read()?.len() == events.len() {
            true => Ok(counters),
            false => Err(Error::other(
                "pmccount: give each event once, and one in each string",
            )),
        }
    }

    /// Runs `work`, and returns its result and its counts.
    ///
    /// The two reads take a system call each, whose instructions in user mode are left out. The few
    /// that the compiler puts around `work` are the same every time. Call [`Self::check`] before
    /// relying on the counts.
    #[inline(always)]
    pub fn measure<R>(&self, work: impl FnOnce() -> R) -> Result<(R, Counts)> {
        let (mut before, mut after, serial) = (Words::default(), Words::default(), self.serial);
        marker::read(&mut before, serial);
        let result = work();
        marker::read(&mut after, serial);
        Ok((result, self.answer(after)?.since(&self.answer(before)?)))
    }

    /// The thread's counts so far, from an arbitrary start. [`Counts::since`] gives the difference of two.
    #[inline(always)]
    pub fn read(&self) -> Result<Counts> {
        let mut words = Words::default();
        marker::read(&mut words, self.serial);
        self.answer(words)
    }

    /// Fails if the module has not written `words`.
    #[inline(always)]
    fn answer(&self, words: Words) -> Result<Counts> {
        if words[0] == 0 {
            self.check()?;
            return Err(Error::other("pmccount: this thread is not counted"));
        }
        Ok(Counts(words))
    }

    /// Has the counters checked, and fails with the reason if any count so far can't be trusted.
    pub fn check(&self) -> Result<()> {
        send(&self.device, "check")?;
        let totals = send(&self.device, &format!("show {}", self.name))?;
        let is_doubt = |line: &&str| line.starts_with("reason ") || line.starts_with("unproven ");
        match totals.lines().find(is_doubt) {
            Some(doubt) => Err(Error::other(format!(
                "pmccount: the counts cannot be trusted: {doubt}"
            ))),
            None => Ok(()),
        }
    }
}
