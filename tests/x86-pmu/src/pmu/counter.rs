// SPDX-License-Identifier: GPL-2.0

//! What a counter does with the instructions that retire, on either vendor's CPUs.

/// Rings 1 and 2 count as user mode.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ring {
    Kernel,
    User,
}

impl Ring {
    pub fn of_selector(cs: u64) -> Self {
        if cs & 3 == 0 {
            Self::Kernel
        } else {
            Self::User
        }
    }
}

/// A number for each privilege level.
#[derive(Clone, Copy, Default)]
pub struct ByRing {
    pub user: u64,
    pub kernel: u64,
}

impl ByRing {
    pub fn of(self, ring: Ring) -> u64 {
        match ring {
            Ring::User => self.user,
            Ring::Kernel => self.kernel,
        }
    }
}

/// The work that a CPU has completed.
#[derive(Clone, Copy)]
pub struct Retired {
    pub instructions: ByRing,
    /// Those of the instructions that were branches.
    pub branches: ByRing,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    Instructions,
    Branches,
    /// Any other event, which occurs this many times for each instruction.
    PerInstruction(u64),
}

impl Event {
    pub const CYCLES: Self = Self::PerInstruction(2);

    /// The most that one instruction can add to a counter.
    fn largest_step(self) -> u64 {
        match self {
            Self::Instructions | Self::Branches => 1,
            Self::PerInstruction(times) => times,
        }
    }
}

/// The fields of an event selector that both vendors have (Intel SDM vol. 3B, "Architectural
/// Performance Monitoring Version 1"; AMD APM vol. 2, "Core Performance Event-Select Registers").
pub mod select {
    pub const EVENT: u64 = 0xff;
    pub const UNIT_MASK: u64 = 0xff << 8;
    pub const USER: u64 = 1 << 16;
    pub const KERNEL: u64 = 1 << 17;
    pub const EDGE: u64 = 1 << 18;
    pub const INTERRUPT: u64 = 1 << 20;
    pub const ENABLE: u64 = 1 << 22;
    pub const INVERT: u64 = 1 << 23;
    pub const COUNTER_MASK: u64 = 0xff << 24;

    /// The fields that say what is counted.
    pub const WHAT: u64 = EVENT | UNIT_MASK | EDGE | INVERT | COUNTER_MASK;
    pub const COMMON: u64 = WHAT | USER | KERNEL | INTERRUPT | ENABLE;
}

/// What a running counter has been told to do.
#[derive(Clone, Copy)]
pub struct Program {
    pub event: Event,
    pub user: bool,
    pub kernel: bool,
    pub interrupt: bool,
}

impl Program {
    pub fn from_selector(selector: u64, event: Event) -> Option<Self> {
        (selector & select::ENABLE != 0).then_some(Self {
            event,
            user: selector & select::USER != 0,
            kernel: selector & select::KERNEL != 0,
            interrupt: selector & select::INTERRUPT != 0,
        })
    }

    pub fn counts_in(self, ring: Ring) -> bool {
        match ring {
            Ring::User => self.user,
            Ring::Kernel => self.kernel,
        }
    }

    /// The part of `amounts` that is at the levels which are counted.
    pub fn share_of(self, amounts: ByRing) -> u64 {
        u64::from(self.user) * amounts.user + u64::from(self.kernel) * amounts.kernel
    }

    pub fn events_in(self, retired: Retired) -> u64 {
        let source = match self.event {
            Event::Branches => retired.branches,
            _ => retired.instructions,
        };
        self.share_of(source) * self.event.largest_step()
    }

    /// The fewest instructions that can give so many events.
    pub fn instructions_for(self, events: u64) -> u64 {
        match self.event.largest_step() {
            step @ 1.. if self.user || self.kernel => events.div_ceil(step),
            _ => u64::MAX,
        }
    }
}
