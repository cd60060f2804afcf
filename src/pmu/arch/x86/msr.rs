// SPDX-License-Identifier: GPL-2.0

//! The PMU's model-specific registers.
//!
//! Only this file can make an [`Msr`], so its constants are all that pmccount can ever write. None
//! of them makes the CPU access memory, as the registers of PEBS and the debug store would.

/// One register, or a row of registers with one for each counter.
///
/// # Invariants
///
/// For each `n` below `count`, `first + n * stride` is the address of a counter, a selector, or a
/// control or status register of the PMU.
#[derive(Clone, Copy)]
pub(crate) struct Msr {
    name: &'static str,
    first: u32,
    stride: u32,
    count: u32,
}

impl Msr {
    const fn row(name: &'static str, first: u32, stride: u32, count: u32) -> Self {
        Self {
            name,
            first,
            stride,
            count,
        }
    }

    const fn single(name: &'static str, address: u32) -> Self {
        Self::row(name, address, 0, 1)
    }

    /// The name in the vendor's manual, without a counter's number.
    pub(crate) fn name(self) -> &'static str {
        self.name
    }

    /// The register of `counter` in this row. Past the end of the row, the result has no address.
    pub(crate) fn of(self, counter: u32) -> Self {
        match counter < self.count {
            true => Self::single(self.name, self.first + counter * self.stride),
            false => Self { count: 0, ..self },
        }
    }

    /// The address of the register, or of the first in the row.
    pub(crate) fn address(self) -> Option<u32> {
        (self.count != 0).then_some(self.first)
    }
}

/// From the Intel SDM, volume 4, "Architectural MSRs".
pub(crate) mod intel {
    use crate::pmu::arch::x86::msr::Msr;

    /// Only this many counters have registers at these addresses.
    pub(crate) const COUNTERS: u32 = 8;

    pub(crate) const SELECTORS: Msr = Msr::row("IA32_PERFEVTSEL", 0x186, 1, COUNTERS);
    pub(crate) const VALUES: Msr = Msr::row("IA32_PMC", 0xc1, 1, COUNTERS);
    /// The same counters, at the aliases that accept all their bits in a write.
    pub(crate) const FULL_WIDTH_VALUES: Msr = Msr::row("IA32_PMC", 0x4c1, 1, COUNTERS);
    /// The fixed counters of instructions, cycles and reference cycles. The next one counts top-down
    /// slots, which perf scales.
    pub(crate) const FIXED_COUNTERS: u32 = 3;
    pub(crate) const FIXED_VALUES: Msr = Msr::row("IA32_FIXED_CTR", 0x309, 1, FIXED_COUNTERS);
    pub(crate) const CAPABILITIES: Msr = Msr::single("IA32_PERF_CAPABILITIES", 0x345);
    pub(crate) const FIXED_CONTROL: Msr = Msr::single("IA32_FIXED_CTR_CTRL", 0x38d);
    pub(crate) const GLOBAL_STATUS: Msr = Msr::single("IA32_PERF_GLOBAL_STATUS", 0x38e);
    pub(crate) const GLOBAL_CONTROL: Msr = Msr::single("IA32_PERF_GLOBAL_CTRL", 0x38f);
    pub(crate) const GLOBAL_ACKNOWLEDGE: Msr = Msr::single("IA32_PERF_GLOBAL_OVF_CTRL", 0x390);
}

/// From the AMD APM, volume 2, "Performance Monitoring Counters".
pub(crate) mod amd {
    use crate::pmu::arch::x86::msr::Msr;

    pub(crate) const LEGACY_SELECTORS: Msr = Msr::row("PERF_CTL", 0xc001_0000, 1, 4);
    pub(crate) const LEGACY_VALUES: Msr = Msr::row("PERF_CTR", 0xc001_0004, 1, 4);
    /// With the core extension the two rows are interleaved. CPUID can report up to 15 counters.
    pub(crate) const SELECTORS: Msr = Msr::row("PERF_CTL", 0xc001_0200, 2, 15);
    pub(crate) const VALUES: Msr = Msr::row("PERF_CTR", 0xc001_0201, 2, 15);
    pub(crate) const GLOBAL_STATUS: Msr = Msr::single("PerfCntrGlobalStatus", 0xc000_0300);
    pub(crate) const GLOBAL_CONTROL: Msr = Msr::single("PerfCntrGlobalCtl", 0xc000_0301);
    pub(crate) const GLOBAL_ACKNOWLEDGE: Msr = Msr::single("PerfCntrGlobalStatusClr", 0xc000_0302);
}
