// SPDX-License-Identifier: GPL-2.0

//! The PMUs that can be emulated.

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

#[derive(Clone, Copy)]
pub struct Model {
    pub name: &'static str,
    pub vendor: Vendor,
    /// Of every counter, in bits.
    pub width: u32,
    pub general: usize,
    /// How many of the general counters the odd-numbered CPUs lack.
    pub missing_on_odd_cpus: usize,
    pub fixed: usize,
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
    missing_on_odd_cpus: 0,
    fixed: 3,
    latency: 0,
    defect: None,
};

/// Without IA32_PERF_CAPABILITIES, which Linux reads with no guard against a fault.
const BROKEN: Model = Model {
    vendor: intel(4, false),
    ..INTEL
};

const AMD: Model = Model {
    name: "amd-core",
    vendor: Vendor::Amd(Generation::CoreExtension),
    general: 6,
    fixed: 0,
    ..INTEL
};

pub const MODELS: [Model; 12] = [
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
        missing_on_odd_cpus: 2,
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
