// SPDX-License-Identifier: GPL-2.0

//! Who may turn the switch log on and off, and when its memory is freed.

use super::log::Log;
use crate::{
    abi::{command::LogOptions, limits, refusal::Refusal},
    os::control::Descriptor,
};
use kernel::sync::Arc;

/// The log and its owner. The caller connects the log to the switch path.
#[derive(Default)]
pub(crate) struct LogControl {
    /// The log, while it is on or has unread records.
    log: Option<Arc<Log>>,
    /// The descriptor that has the log to itself, until it is closed.
    owner: Option<Descriptor>,
}

impl LogControl {
    /// The log, if it is on or has unread records. Otherwise its memory is freed here.
    pub(crate) fn log(&mut self) -> Option<&Arc<Log>> {
        self.log.take_if(|log| !log.is_on() && !log.has_records());
        self.log.as_ref()
    }

    /// The log, if its memory has not been freed.
    pub(crate) fn peek(&self) -> Option<&Arc<Log>> {
        self.log.as_ref()
    }

    /// The log, if it is on.
    pub(crate) fn active_log(&self) -> Option<&Arc<Log>> {
        self.log.as_ref().filter(|log| log.is_on())
    }

    /// Whether `descriptor` owns the log.
    pub(crate) fn is_owned_by(&self, descriptor: Descriptor) -> bool {
        self.owner == Some(descriptor)
    }

    fn check_access(&self, descriptor: Descriptor) -> Result<(), Refusal> {
        match self.owner {
            Some(owner) if owner != descriptor => Err(Refusal::LogOwned),
            _ => Ok(()),
        }
    }

    /// Carries out `trace on` for `descriptor`. A size is rounded up to a power of two.
    pub(crate) fn turn_on(
        &mut self,
        descriptor: Descriptor,
        options: LogOptions,
    ) -> Result<(), Refusal> {
        self.check_access(descriptor)?;
        let owner = self
            .owner
            .or((options.owned == Some(true)).then_some(descriptor));
        let changes_owner = owner != self.owner;
        let kib = options.kib.map(u32::next_power_of_two);
        let log = match self.log() {
            Some(_) if changes_owner => return Err(Refusal::LogNotFree),
            Some(log) if kib.is_some_and(|kib| kib != log.kib()) => {
                return Err(Refusal::LogInUse(log.kib()))
            }
            Some(log) => log.clone(),
            None => Log::new(kib.unwrap_or(limits::DEFAULT_RING_KIB), owner.is_some())?,
        };
        log.set_on(true);
        (self.log, self.owner) = (Some(log), owner);
        Ok(())
    }

    /// Carries out `trace off` for `descriptor`. Unread records can still be read.
    ///
    /// `stop_writers` runs first, so a reader that finds the log off has seen its last record.
    pub(crate) fn turn_off(
        &mut self,
        descriptor: Descriptor,
        stop_writers: impl FnOnce(),
    ) -> Result<(), Refusal> {
        self.check_access(descriptor)?;
        if let Some(log) = self.active_log() {
            stop_writers();
            log.set_on(false);
        }
        self.log();
        Ok(())
    }

    /// Discards the log, unread records included, if `descriptor` owns it and is being closed.
    pub(crate) fn disown(&mut self, descriptor: Descriptor, stop_writers: impl FnOnce()) {
        if self.is_owned_by(descriptor) && self.turn_off(descriptor, stop_writers).is_ok() {
            *self = Self::default();
        }
    }
}
