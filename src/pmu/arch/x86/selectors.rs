// SPDX-License-Identifier: GPL-2.0

//! The selectors of x86's general and fixed counters, in one format.

use super::{
    msr::{intel::FIXED_COUNTERS, Msr},
    perfmon::{fixed, selector, Perfmon},
    registers::{modify, read_existing, wrmsr},
};
use crate::{abi::encoding::Named, os::cpu::Local, pmu::hal::Selectors};

impl Perfmon {
    /// If `counter` is a fixed one: the register that holds its four bits, and their position.
    fn fixed_bits(&self, counter: u32) -> Option<(Msr, u32)> {
        let number = counter.checked_sub(fixed::FIRST)?;
        let msr = self.fixed_control.filter(|_| number < FIXED_COUNTERS)?;
        Some((msr, 4 * number))
    }
}

impl Selectors for Perfmon {
    fn has_selector(&self, _: &Local, counter: u32) -> bool {
        counter < self.counters || self.fixed_bits(counter).is_some()
    }

    fn read_selector(&self, local: &Local, counter: u32) -> u64 {
        match self.fixed_bits(counter) {
            Some((msr, shift)) => fixed::selector_of(read_existing(local, msr) >> shift),
            None => read_existing(local, self.selectors.of(counter)),
        }
    }

    fn write_selector(&self, local: &Local, counter: u32, selector: u64) {
        if let Some((msr, shift)) = self.fixed_bits(counter) {
            modify(local, msr, 0xf << shift, fixed::bits_of(selector) << shift);
        } else {
            wrmsr(local, self.selectors.of(counter), selector);
        }
    }

    fn counts_any_loop(&self, counter: u32, selector: u64) -> bool {
        counter >= fixed::FIRST || self.selects_loop_event(selector)
    }

    fn widened_to_kernel(&self, selector: u64) -> Option<u64> {
        (!selector::OS.is_set(selector)).then_some(selector | selector::OS.mask())
    }

    fn switched_to(&self, counter: u32, selector: u64, event: Named) -> Option<u64> {
        let code = self.named[event as usize].filter(|_| counter < fixed::FIRST)?;
        let levels = selector::USR.mask() | selector::OS.mask();
        Some(selector & selector::CONTROL | u64::from(code) | levels)
    }
}
