// SPDX-License-Identifier: GPL-2.0

//! The module's files outside `abi` that need no kernel, at the paths that they have in the module.

#[path = "../../../src/pmu"]
pub(crate) mod pmu {
    pub(crate) mod carry;
    pub(crate) mod kinds;
    pub(crate) mod slots;

    pub(crate) mod arch {
        pub(crate) mod arm {
            pub(crate) mod monitors;
        }
        pub(crate) mod x86 {
            pub(crate) mod amd;
            pub(crate) mod intel;
            pub(crate) mod intel_rules;
            pub(crate) mod msr;
            pub(crate) mod perfmon;
        }
    }

    pub(crate) mod integrity {
        pub(crate) mod stall;
        pub(crate) mod thresholds;
    }

    pub(crate) mod raw {
        pub(crate) mod late_nmi;
        pub(crate) mod throttle;
    }
}

#[path = "../../../src/span"]
pub(crate) mod span {
    pub(crate) mod report;
    pub(crate) mod totals;
}

#[path = "../../../src/sync"]
pub(crate) mod sync {
    pub(crate) mod live_tally;
    pub(crate) mod ring;
    pub(crate) mod split;
    pub(crate) mod wide;
}

#[path = "../../../src/trace"]
pub(crate) mod trace {
    pub(crate) mod stored;
}
