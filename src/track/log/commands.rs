// SPDX-License-Identifier: GPL-2.0

//! Turning the log on and off.

use super::Log;
use crate::{
    abi::{command::LogOptions, limits, refusal::Refusal},
    os::control::Peer,
    track::{control::State, Tracker},
};
use core::sync::atomic::Ordering::{Relaxed, Release};
use kernel::sync::Arc;

impl State {
    fn check_log_owner(&self, peer: Peer) -> Result<(), Refusal> {
        match self.log_owner {
            Some(owner) if owner != peer => Err(Refusal::LogOwned),
            _ => Ok(()),
        }
    }

    fn stop_log(&self) {
        if let Some(log) = &self.log {
            // The writers stop first, so a reader that sees the log off has seen its last record.
            if let Some(session) = &self.session {
                session.log_to(None);
            }
            log.on.store(0, Release);
        }
    }
}

impl Tracker {
    /// Turns the log on for `peer`. A size is rounded up to a power of two.
    pub(crate) fn start_log(&self, peer: Peer, options: LogOptions) -> Result<(), Refusal> {
        let state = &mut *self.lock();
        state.check_log_owner(peer)?;
        let owner = state
            .log_owner
            .or((options.owned == Some(true)).then_some(peer));
        let kib = options.kib.map(u32::next_power_of_two);
        let log = match state
            .log
            .clone()
            .filter(|log| log.is_on() || log.has_records())
        {
            Some(_) if owner != state.log_owner => return Err(Refusal::LogNotFree),
            Some(log) if kib.is_some_and(|kib| kib != log.kib) => {
                return Err(Refusal::LogInUse(log.kib))
            }
            Some(log) => log,
            None => Log::new(kib.unwrap_or(limits::DEFAULT_RING_KIB), owner.is_some())?,
        };
        if log.on.swap(1, Relaxed) == 0 {
            log.forget_columns();
        }
        (state.log, state.log_owner) = (Some(log), owner);
        state.adjust_logging();
        Ok(())
    }

    /// Turns the log off for `peer`. What is in it can still be read.
    pub(crate) fn stop_log(&self, peer: Peer) -> Result<(), Refusal> {
        let state = self.lock();
        state.check_log_owner(peer)?;
        state.stop_log();
        drop(state);
        self.log();
        Ok(())
    }

    /// Does away with the log, if `peer` owns it.
    pub(crate) fn disown_log(&self, peer: Peer) {
        let state = &mut *self.0.state.lock();
        if state.log_owner == Some(peer) {
            state.stop_log();
            (state.log, state.log_owner) = (None, None);
        }
    }

    /// The log, if it is on or has records left. Otherwise its memory is freed.
    pub(crate) fn log(&self) -> Option<Arc<Log>> {
        let state = &mut *self.0.state.lock();
        state.log.take_if(|log| !log.is_on() && !log.has_records());
        state.log.clone()
    }
}
