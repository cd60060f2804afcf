// SPDX-License-Identifier: GPL-2.0

//! Raises the overflow interrupt as the local APIC's LVTPC entry directs (Intel SDM vol. 3A,
//! "Local Vector Table" and "Message Signalled Interrupts").
//!
//! QEMU's APIC stores the entry but has no input for it, so the interrupt is sent as an MSI.

use crate::qemu::Cpu;

/// The entry in x2APIC mode.
pub const LVTPC_MSR: u32 = 0x834;

const LVTPC_ADDRESS: u64 = 0xfee0_0340;
const MSI_ADDRESS: u64 = 0xfee0_0000;
const MSI_DESTINATION_SHIFT: u32 = 12;

const MASKED: u32 = 1 << 16;
/// These fields lie in the same place in the entry and in an MSI's data.
const VECTOR_AND_DELIVERY_MODE: u32 = 0x7ff;

pub struct Lvtpc {
    /// The entry in x2APIC mode, where a plugin cannot reach QEMU's.
    pub x2apic: u32,
}

impl Lvtpc {
    pub fn new() -> Self {
        Self { x2apic: MASKED }
    }

    /// Interrupts the vCPU before its next block, unless the entry is masked.
    pub fn raise(&mut self, cpu: &Cpu, then_mask: bool) {
        // In x2APIC mode, the APIC's page reads as all ones.
        let xapic = Some(cpu.read_device(LVTPC_ADDRESS)).filter(|&entry| entry != u32::MAX);
        let entry = xapic.unwrap_or(self.x2apic);
        if entry & MASKED != 0 {
            return;
        }
        match xapic {
            _ if !then_mask => {}
            Some(_) => cpu.write_device(LVTPC_ADDRESS, entry | MASKED),
            None => self.x2apic |= MASKED,
        }
        // With all its cores in one socket, QEMU numbers the APICs as it does the vCPUs.
        let destination = (cpu.index() as u64) << MSI_DESTINATION_SHIFT;
        cpu.write_device(MSI_ADDRESS | destination, entry & VECTOR_AND_DELIVERY_MODE);
    }
}
