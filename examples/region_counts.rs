// SPDX-License-Identifier: GPL-2.0

//! Measures a region of kernel code with a raw event, when this module is loaded.
//!
//! ```text
//! insmod region_counts.ko turns=1000000; dmesg | tail -n 1
//! ```

#[path = "../include/pmccount.rs"]
mod pmccount;

use kernel::{
    prelude::*,
    time::{delay::fsleep, Delta},
};

module! {
    type: RegionCounts,
    name: "region_counts",
    description: "An example of pmccount's Rust API",
    license: "GPL",
    params: {
        turns: u32 {
            default: 1000000,
            description: "How often to go round the loop",
        },
    },
}

/// Retired instructions in kernel mode, as the CPU's raw event code.
const EVENT: &CStr = if cfg!(CONFIG_X86) {
    kernel::c_str!("rc0:k")
} else {
    kernel::c_str!("r8:k")
};

struct RegionCounts;

impl kernel::Module for RegionCounts {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let set = pmccount::Set::for_tasks(EVENT)?;
        // `value` gives a reference on older kernels, and the number itself on newer ones.
        #[allow(clippy::needless_borrow)]
        let turns = u32::clone(&module_parameters::turns.value());
        let ((), counts) = set.measure(|| {
            // Whatever else runs during the sleep is left out.
            fsleep(Delta::from_millis(20));
            for turn in 0..turns {
                core::hint::black_box(turn);
            }
        })?;
        // On 32-bit Arm, the kernel cannot print a `u64` from Rust.
        pr_info!("{} instructions\n", usize::try_from(counts[0])?);
        Ok(Self)
    }
}
