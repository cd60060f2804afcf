// SPDX-License-Identifier: GPL-2.0

//! The whole command on a fake module, for `tests/command`.
//!
//! `PMCCOUNT_FAKE` holds a JSON object with any of the public fields of [`Fake`]. It can also have `devices`, a
//! folder that stands for sysfs's list of PMUs, `root`, one that stands for `/`, and `error`, with which connecting fails.

use anyhow::{bail, Result};
use pmccount_client::{
    events::{Catalogue, Pmus},
    fake::Fake,
    Module,
};
use serde::Deserialize;
use std::{collections::HashMap, path::PathBuf};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Scene {
    counters: Option<usize>,
    unsupported: Vec<String>,
    counts: HashMap<String, Vec<u64>>,
    totals: String,
    files: HashMap<String, String>,
    is_unprivileged: bool,
    folder: Option<PathBuf>,
    devices: PathBuf,
    root: PathBuf,
    error: Option<String>,
}

fn scene() -> Scene {
    let text = std::env::var("PMCCOUNT_FAKE").unwrap_or("{}".into());
    serde_json::from_str(&text).expect("PMCCOUNT_FAKE should describe the module")
}

fn connect() -> Result<Module> {
    let (scene, mut fake) = (scene(), Fake::default());
    if let Some(error) = scene.error {
        bail!(error);
    }
    fake.counters = scene.counters.unwrap_or(fake.counters);
    (fake.unsupported, fake.counts) = (scene.unsupported, scene.counts);
    (fake.totals, fake.files) = (scene.totals, scene.files);
    (fake.folder, fake.is_unprivileged) = (scene.folder, scene.is_unprivileged);
    Module::with_device(fake)
}

fn catalogue() -> Catalogue {
    Catalogue::new(Pmus::read_from(&scene().devices), || Ok(Vec::new()))
}

fn main() {
    pmccount::main(pmccount::Host {
        connect,
        catalogue,
        root: || scene().root,
    })
}
