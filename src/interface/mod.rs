// SPDX-License-Identifier: GPL-2.0

//! What users see: the parameters, the files in debugfs, the control device and the in-kernel API.
//!
//! This layer parses, names and formats. It asks the manager in `targets` for everything else.

mod access;
mod commands;
mod cores;
mod exports;
mod files;
mod parameters;
mod registry;
mod status;
mod trace;

use crate::{
    abi::refusal::Refusal,
    errors::failed_to,
    os::control::{ControlFile, Device},
    targets::Manager,
};
use access::Members;
use commands::Commands;
use exports::Api;
use kernel::{prelude::*, sync::Arc};
use parameters::Parameters;
use registry::Registry;

/// Everything that a loaded module consists of. Dropping it is the whole of unloading.
pub(crate) struct Interface {
    _api: Api,
    _device: Pin<KBox<Device<Commands>>>,
    _control: Option<ControlFile<Commands>>,
}

impl Interface {
    /// Starts counting as the module's parameters say.
    pub(crate) fn new() -> Result<Self, Refusal> {
        let parameters = Parameters::read()?;
        let members =
            Members::new(parameters.settings.max_threads).map_err(|_| Refusal::NoMemory)?;
        let manager = Manager::new(parameters.settings, &parameters.defaults.events)?;
        let registry = Registry::new(manager.clone())?;
        for task in &parameters.processes {
            registry.add(Some(task), &parameters.defaults)?;
        }
        let commands = Commands {
            registry,
            defaults: parameters.defaults,
            members,
        };
        let (commands, mut control) = (Arc::new(commands, GFP_KERNEL)?, None);
        if let Some(folder) = commands.registry.folder() {
            let file = ControlFile::new(folder, commands.clone());
            control = Some(file.map_err(failed_to("make the file control"))?);
        }
        // Nothing may fail after the device exists. A failed `open` of a misc device still touches
        // the module afterwards, with no lock to keep a failed load from freeing it.
        let device = Device::new(kernel::c_str!("pmccount"), commands);
        let device = device.map_err(failed_to("make /dev/pmccount"))?;
        manager.announce_all();
        Ok(Self {
            _api: Api::new(manager),
            _device: device,
            _control: control,
        })
    }
}
