// SPDX-License-Identifier: GPL-2.0

//! The PMUs that can be emulated.

use super::cores::{Core, GOLDEN_COVE, GRACEMONT, SKYLAKE};

#[derive(Clone, Copy, PartialEq)]
pub enum Vendor {
    Intel {
        /// Of architectural performance monitoring.
        version: u32,
        full_width_writes: bool,
    },
    Amd(Generation),
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Generation {
    Legacy,
    CoreExtension,
    PerfMonV2,
}

/// How a hypervisor that advertises a PMU can fail to supply it.
#[derive(Clone, Copy, PartialEq)]
pub enum Defect {
    Zeros,
    Faults,
}

/// How the odd-numbered CPUs differ from the even ones, which the rest of a [`Model`] describes.
#[derive(Clone, Copy)]
pub enum OddCpus {
    Same,
    /// They have fewer general counters, and only their own leaf 0xA of CPUID says so.
    Lesser {
        general: usize,
    },
    /// They are the small cores of a hybrid CPU.
    Small {
        general: usize,
        fixed: usize,
        core: &'static Core,
    },
}

#[derive(Clone, Copy)]
pub struct Model {
    pub name: &'static str,
    pub vendor: Vendor,
    /// Of every counter, in bits.
    pub width: u32,
    pub general: usize,
    pub fixed: usize,
    /// The kind of core, on a model of a real CPU. The others have only architectural events.
    pub core: Option<&'static Core>,
    pub odd_cpus: OddCpus,
    /// Whether the microcode uses general counter 3 unless MSR_TSX_FORCE_ABORT tells it not to.
    pub tsx_force_abort: bool,
    /// Whether a hypervisor supplies the counters, as `host.rs` describes.
    pub is_guest: bool,
    /// Whether all the CPUs are threads of one core, so that each slows the others down.
    pub shares_core: bool,
    /// Whether counts vary as they do on silicon, which `noise.rs` describes.
    pub is_noisy: bool,
    /// The instructions between an overflow and its interrupt.
    pub latency: u64,
    pub defect: Option<Defect>,
}

const fn intel(version: u32, full_width_writes: bool) -> Vendor {
    Vendor::Intel {
        version,
        full_width_writes,
    }
}

const INTEL: Model = Model {
    name: "intel-v4",
    vendor: intel(4, true),
    width: 48,
    general: 4,
    fixed: 3,
    core: None,
    odd_cpus: OddCpus::Same,
    tsx_force_abort: false,
    is_guest: false,
    shares_core: false,
    is_noisy: false,
    latency: 0,
    defect: None,
};

/// Without IA32_PERF_CAPABILITIES, which Linux reads with no guard against a fault.
const BROKEN: Model = Model {
    vendor: intel(4, false),
    ..INTEL
};

const SAPPHIRE_RAPIDS: Model = Model {
    name: "intel-sapphire-rapids",
    vendor: intel(5, true),
    general: 8,
    fixed: 4,
    core: Some(&GOLDEN_COVE),
    ..INTEL
};

const AMD: Model = Model {
    name: "amd-core",
    vendor: Vendor::Amd(Generation::CoreExtension),
    general: 6,
    fixed: 0,
    ..INTEL
};

pub const MODELS: [Model; 19] = [
    INTEL,
    Model {
        name: "intel-v1",
        vendor: intel(1, false),
        width: 40,
        general: 2,
        fixed: 0,
        ..INTEL
    },
    Model {
        name: "intel-v2",
        vendor: intel(2, false),
        width: 40,
        general: 2,
        ..INTEL
    },
    Model {
        name: "intel-narrow",
        width: 32,
        ..INTEL
    },
    Model {
        name: "intel-v6",
        vendor: intel(6, true),
        general: 8,
        ..INTEL
    },
    Model {
        name: "intel-hybrid",
        odd_cpus: OddCpus::Lesser { general: 2 },
        ..INTEL
    },
    Model {
        name: "intel-siblings",
        shares_core: true,
        ..INTEL
    },
    Model {
        name: "intel-skylake",
        core: Some(&SKYLAKE),
        tsx_force_abort: true,
        ..INTEL
    },
    SAPPHIRE_RAPIDS,
    Model {
        name: "intel-alder-lake",
        odd_cpus: OddCpus::Small {
            general: 6,
            fixed: 3,
            core: &GRACEMONT,
        },
        ..SAPPHIRE_RAPIDS
    },
    Model {
        name: "intel-alder-lake-p",
        ..SAPPHIRE_RAPIDS
    },
    Model {
        name: "intel-noisy",
        core: Some(&SKYLAKE),
        is_noisy: true,
        ..INTEL
    },
    Model {
        name: "intel-kvm",
        core: Some(&SKYLAKE),
        is_guest: true,
        ..INTEL
    },
    Model {
        name: "intel-zeros",
        defect: Some(Defect::Zeros),
        ..BROKEN
    },
    Model {
        name: "intel-faults",
        defect: Some(Defect::Faults),
        ..BROKEN
    },
    Model {
        name: "amd-v2",
        vendor: Vendor::Amd(Generation::PerfMonV2),
        ..AMD
    },
    AMD,
    Model {
        name: "amd-legacy",
        vendor: Vendor::Amd(Generation::Legacy),
        general: 4,
        ..AMD
    },
    Model {
        name: "amd-late-nmi",
        latency: 1000,
        ..AMD
    },
];
