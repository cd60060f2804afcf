// SPDX-License-Identifier: GPL-2.0

//! What users see: the parameters, the files in debugfs and the control device.

mod commands;
mod files;
mod parameters;
mod results;
mod status;

pub(crate) use parameters::Numbers;

use crate::{
    model::refusal::Refusal,
    os::{control::Device, failed_to},
    track::Tracker,
};
use commands::Commands;
use kernel::{prelude::*, sync::Arc};
use parameters::Parameters;
use results::Results;

/// Everything that a loaded module consists of.
pub(crate) struct Interface {
    _device: Pin<KBox<Device<Commands>>>,
}

impl Interface {
    /// Starts counting as the module's parameters say.
    pub(crate) fn new(numbers: Numbers) -> Result<Self, Refusal> {
        let parameters = Parameters::read(numbers)?;
        let tracker = Tracker::new(parameters.settings, &parameters.defaults.events)?;
        let results = Results::new(Arc::new(tracker, GFP_KERNEL)?)?;
        results.add_all(&parameters.processes, &parameters.defaults)?;
        let commands = Commands {
            results: results.clone(),
            defaults: parameters.defaults,
        };
        let device = Device::new(c"pmccount", Arc::new(commands, GFP_KERNEL)?);
        let device = device.map_err(failed_to("make /dev/pmccount"))?;
        results.announce(&parameters.processes);
        Ok(Self { _device: device })
    }
}
