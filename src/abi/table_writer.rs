// SPDX-License-Identifier: GPL-2.0

//! A buffer for the text of a table.
//!
//! A large table is mostly spaces and short numbers, and a formatter takes dozens of instructions
//! for each piece of text that it is given. So the numbers are put straight into a buffer of spaces,
//! which is passed on when it is full.

use super::text::{Decimal, Escaped};
use core::fmt::{self, Write};

const CAPACITY: usize = 512;

/// A buffered table writer.
pub struct TableWriter<'a> {
    out: &'a mut dyn Write,
    /// The first `length` bytes are UTF-8, and the rest are spaces.
    bytes: [u8; CAPACITY],
    length: usize,
}

impl<'a> TableWriter<'a> {
    /// Passes on to `out` all that `write` writes.
    #[inline]
    pub fn buffer(
        out: &'a mut dyn Write,
        write: impl FnOnce(&mut Self) -> fmt::Result,
    ) -> fmt::Result {
        let mut writer = Self {
            out,
            bytes: [b' '; CAPACITY],
            length: 0,
        };
        write(&mut writer)?;
        writer.flush()
    }

    #[inline(never)]
    fn flush(&mut self) -> fmt::Result {
        let text = &mut self.bytes[..core::mem::take(&mut self.length)];
        self.out
            .write_str(core::str::from_utf8(text).map_err(|_| fmt::Error)?)?;
        text.fill(b' ');
        Ok(())
    }

    /// Adds `length` spaces, which is at most [`CAPACITY`], and returns them to be written over.
    #[inline(always)]
    fn spaces(&mut self, length: usize) -> Result<&mut [u8], fmt::Error> {
        if self.length + length > CAPACITY {
            self.flush()?;
        }
        let start = self.length;
        self.length += length;
        self.bytes.get_mut(start..self.length).ok_or(fmt::Error)
    }

    /// Adds a space, and then `number` at the right of a column that has at least this `width`.
    #[inline(always)]
    pub fn cell(&mut self, number: u64, width: usize) -> fmt::Result {
        let number = Decimal(number);
        number.put_at_end_of(self.spaces(1 + number.length_or(width))?);
        Ok(())
    }

    /// Adds a space, `name` as [`Escaped`] prints it, and a newline.
    pub fn last_cell(&mut self, name: &[u8]) -> fmt::Result {
        if name.len() + 2 > CAPACITY || !Escaped(name).is_plain() {
            return writeln!(self, " {}", Escaped(name));
        }
        if let [_, text @ .., end] = self.spaces(name.len() + 2)? {
            text.copy_from_slice(name);
            *end = b'\n';
        }
        Ok(())
    }
}

impl Write for TableWriter<'_> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if text.len() > CAPACITY {
            return self.flush().and_then(|()| self.out.write_str(text));
        }
        self.spaces(text.len())?.copy_from_slice(text.as_bytes());
        Ok(())
    }
}
