// SPDX-License-Identifier: GPL-2.0

//! What users see: the parameters, the files in debugfs and the control device.

mod api;
mod commands;
mod files;
mod parameters;
mod results;
mod status;
mod trace;

use crate::{
    abi::refusal::Refusal,
    os::{control::Device, exports::Offer, failed_to},
    track::{Client, Tracker},
};
use commands::Commands;
use kernel::{prelude::*, sync::Arc};
use parameters::Parameters;
use results::Results;

/// Everything that a loaded module consists of.
pub(crate) struct Interface {
    _offer: Offer<Client>,
    _device: Pin<KBox<Device<Commands>>>,
}

impl Interface {
    /// Starts counting as the module's parameters say.
    pub(crate) fn new() -> Result<Self, Refusal> {
        let parameters = Parameters::read()?;
        let tracker = Tracker::new(parameters.settings, &parameters.defaults.events)?;
        let tracker = Arc::new(tracker, GFP_KERNEL)?;
        // The files come once all that is likely to fail is done: a failed load frees the module
        // even if one of them is open.
        let mut targets = KVec::new();
        for task in &parameters.processes {
            targets.push((tracker.add(task, &parameters.defaults)?, task), GFP_KERNEL)?;
        }
        let results = Results::new(tracker.clone())?;
        targets
            .iter()
            .try_for_each(|&(id, task)| results.adopt(id, task).map(drop))?;
        let commands = Commands {
            results,
            defaults: parameters.defaults,
        };
        let device = Device::new(c"pmccount", Arc::new(commands, GFP_KERNEL)?);
        let device = device.map_err(failed_to("make /dev/pmccount"))?;
        targets.iter().for_each(|&(id, _)| tracker.announce(id));
        Ok(Self {
            _offer: Offer::new(tracker),
            _device: device,
        })
    }
}
