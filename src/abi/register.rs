// SPDX-License-Identifier: GPL-2.0

//! Named bit fields, used to build the values of registers and to print them.

use core::fmt::{self, Display, Formatter};

/// A register's name in the CPU's manual, and its index if it is one of a numbered series.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterName(pub &'static str, pub Option<u32>);

impl Display for RegisterName {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)?;
        self.1.map_or(Ok(()), |number| write!(f, "{number}"))
    }
}

/// A named range of bits in a register.
#[derive(Clone, Copy)]
pub struct Field {
    name: &'static str,
    low: u32,
    high: u32,
}

impl Field {
    /// A field of bits `high` down to `low` inclusive, in the order that CPU manuals use.
    pub const fn bits(name: &'static str, high: u32, low: u32) -> Self {
        Self { name, low, high }
    }

    /// A field of one bit.
    pub const fn bit(name: &'static str, bit: u32) -> Self {
        Self::bits(name, bit, bit)
    }

    /// Returns a value in which all of the field's bits are set.
    pub const fn mask(self) -> u64 {
        u64::MAX >> (63 - self.high) >> self.low << self.low
    }

    /// Extracts the field's value from `register`.
    pub const fn get(self, register: u64) -> u64 {
        (register & self.mask()) >> self.low
    }

    /// Whether any bit of the field is set in `register`.
    pub const fn is_set(self, register: u64) -> bool {
        register & self.mask() != 0
    }

    /// Returns the field's mask if `condition` is true, and zero otherwise.
    pub const fn when(self, condition: bool) -> u64 {
        if condition {
            self.mask()
        } else {
            0
        }
    }
}

/// A register's value, printed with its fields.
#[derive(Clone, Copy)]
pub struct Decoded {
    pub name: RegisterName,
    pub value: u64,
    pub fields: &'static [Field],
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
