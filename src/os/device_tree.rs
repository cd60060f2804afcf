// SPDX-License-Identifier: GPL-2.0

//! Arm: finding the PMU's interrupts in the device tree.

#[cfg(CONFIG_OF)]
use super::bindings;
use kernel::cpu::CpuId;

/// An interrupt that the device tree describes.
///
/// # Invariants
///
/// The number is a Linux IRQ that `of_irq_get` has mapped.
#[derive(Clone, Copy)]
pub(crate) struct Irq(u32);

impl Irq {
    pub(super) fn number(self) -> u32 {
        self.0
    }
}

/// Calls `found` for each interrupt of the nodes with a `compatible` that `wanted` accepts. The
/// second argument is the CPU of an SPI, or `None` for a PPI.
#[cfg(CONFIG_OF)]
pub(crate) fn interrupts(wanted: fn(&[u8]) -> bool, mut found: impl FnMut(Irq, Option<CpuId>)) {
    use kernel::{bindings as crate_bindings, prelude::*};

    let compatible = kernel::c_str!("compatible").as_char_ptr();
    let mut node = core::ptr::null_mut();
    // SAFETY: Each search gives up the reference to the last node and takes one to the next, and
    // the loop runs to the end. A property's value lives as long as its node.
    unsafe {
        loop {
            node = crate_bindings::of_find_node_with_property(node, compatible);
            if node.is_null() {
                return;
            }
            let mut length = 0;
            let names = crate_bindings::of_get_property(node, compatible, &mut length);
            if names.is_null() || !crate_bindings::of_device_is_available(node) {
                continue;
            }
            let names = core::slice::from_raw_parts(names.cast::<u8>(), length as usize);
            if names.split(|&byte| byte == 0).any(wanted) {
                interrupts_of(node.cast(), &mut found);
            }
        }
    }
}

/// # Safety
///
/// The caller holds a reference to `node`.
#[cfg(CONFIG_OF)]
unsafe fn interrupts_of(
    node: *mut bindings::device_node,
    found: &mut impl FnMut(Irq, Option<CpuId>),
) {
    // SAFETY: The caller holds a reference to `node`,
    // and the reference to each CPU's node is given up after its use.
    unsafe {
        for index in 0..bindings::of_irq_count(node) {
            let Ok(irq @ 1..) = u32::try_from(bindings::of_irq_get(node, index)) else {
                continue;
            };
            if bindings::pmccount_irq_is_per_cpu(irq) {
                found(Irq(irq), None);
                continue;
            }
            // Without `interrupt-affinity`, the interrupts are in the order of the CPUs.
            let owner = bindings::pmccount_irq_owner(node, index);
            let number = if owner.is_null() {
                index
            } else {
                bindings::of_cpu_node_to_id(owner)
            };
            bindings::pmccount_node_put(owner);
            if let Some(cpu) = CpuId::from_i32(number) {
                found(Irq(irq), Some(cpu));
            }
        }
    }
}

/// A kernel without device trees describes none.
#[cfg(not(CONFIG_OF))]
pub(crate) fn interrupts(_: fn(&[u8]) -> bool, _: impl FnMut(Irq, Option<CpuId>)) {}
