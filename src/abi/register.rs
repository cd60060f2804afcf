// SPDX-License-Identifier: GPL-2.0

//! Registers as named fields, to build their values and to show them.

use super::flaw::RegisterName;
use core::fmt::{self, Display, Formatter};

/// Adjacent bits of a register.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    name: &'static str,
    low: u32,
    high: u32,
}

impl Field {
    /// Bits `high` down to `low`, as manuals write them.
    pub(crate) const fn bits(name: &'static str, high: u32, low: u32) -> Self {
        Self { name, low, high }
    }

    /// One bit.
    pub(crate) const fn bit(name: &'static str, bit: u32) -> Self {
        Self::bits(name, bit, bit)
    }

    /// The field with every bit set, in its place.
    pub(crate) const fn mask(self) -> u64 {
        u64::MAX >> (63 - self.high) >> self.low << self.low
    }

    /// The field's value in `register`.
    pub(crate) const fn get(self, register: u64) -> u64 {
        (register & self.mask()) >> self.low
    }

    /// Whether any bit of the field is set in `register`.
    pub(crate) const fn is_set(self, register: u64) -> bool {
        register & self.mask() != 0
    }

    /// The field with every bit set if `condition` holds, and else zero.
    pub(crate) const fn when(self, condition: bool) -> u64 {
        if condition {
            self.mask()
        } else {
            0
        }
    }
}

/// A register's value, printed with its fields.
#[derive(Clone, Copy)]
pub(crate) struct Decoded {
    pub(crate) name: RegisterName,
    pub(crate) value: u64,
    pub(crate) fields: &'static [Field],
}

impl Display for Decoded {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:#x}", self.name, self.value)?;
        for field in self.fields {
            let prefix = if field.low == field.high { "" } else { "0x" };
            write!(f, " {}={prefix}{:x}", field.name, field.get(self.value))?;
        }
        Ok(())
    }
}
