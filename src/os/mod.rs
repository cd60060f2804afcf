// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers that the `kernel` crate lacks. Raw bindings appear in this folder alone.

#![allow(unsafe_code)]

pub(crate) mod address_space;
pub(crate) mod atomic_context;
mod bindings;
pub(crate) mod cgroup;
pub(crate) mod clock;
pub(crate) mod control;
pub(crate) mod cpu;
pub(crate) mod credentials;
pub(crate) mod debugfs;
#[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
pub(crate) mod device_tree;
pub(crate) mod hotplug;
pub(crate) mod interrupt;
#[cfg(any(CONFIG_ARM64, CONFIG_ARM))]
pub(crate) mod irq;
pub(crate) mod irq_lock;
pub(crate) mod irq_probes;
pub(crate) mod irq_work;
pub(crate) mod log;
pub(crate) mod marker;
pub(crate) mod module;
#[cfg(CONFIG_X86)]
pub(crate) mod nmi;
pub(crate) mod nohz;
pub(crate) mod notifier;
pub(crate) mod parameters;
pub(crate) mod perf;
pub(crate) mod power;
mod probe;
pub(crate) mod quota;
pub(crate) mod release;
pub(crate) mod remote_call;
#[cfg(CONFIG_X86)]
pub(crate) mod reservation;
pub(crate) mod rounds;
#[cfg(CONFIG_X86)]
pub(crate) mod settings;
pub(crate) mod stream;
pub(crate) mod task;
pub(crate) mod task_list;
pub(crate) mod text;
pub(crate) mod tracepoint;
pub(crate) mod uprobe;
pub(crate) mod usage;
pub(crate) mod worker;
