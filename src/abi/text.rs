// SPDX-License-Identifier: GPL-2.0

//! Formatting of 64-bit numbers, and of untrusted bytes such as task names.

use core::fmt::{self, Display, Formatter, Write};

/// Prints a `u64` in decimal without dividing, because a 64-bit division can panic in a 32-bit Arm
/// kernel.
#[derive(Clone, Copy)]
pub(crate) struct Decimal(pub(crate) u64);

const POWERS_OF_TEN: [u64; 20] = {
    let mut powers = [1; 20];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

impl Display for Decimal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut digits = [b'0'; POWERS_OF_TEN.len()];
        let length = POWERS_OF_TEN.partition_point(|&power| power <= self.0.max(1));
        let mut rest = self.0;
        for (digit, &power) in digits.iter_mut().zip(POWERS_OF_TEN[..length].iter().rev()) {
            for bit in (0..4).rev() {
                if rest >> bit >= power {
                    rest -= power << bit;
                    *digit += 1 << bit;
                }
            }
        }
        f.pad(core::str::from_utf8(&digits[..length]).map_err(|_| fmt::Error)?)
    }
}

/// Prints bytes as printable ASCII from which they can be recovered. A backslash becomes `\\`. A
/// byte that is not printable ASCII, or a space at either end, becomes `\xNN`.
pub(crate) struct Escaped<'a>(pub(crate) &'a [u8]);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, &byte) in self.0.iter().enumerate() {
            match byte {
                b'\\' => f.write_str("\\\\")?,
                b'!'..=b'~' => f.write_char(byte.into())?,
                b' ' if index != 0 && index != self.0.len() - 1 => f.write_char(' ')?,
                _ => write!(f, "\\x{byte:02x}")?,
            }
        }
        Ok(())
    }
}

/// A task's name (`task_struct::comm`), which ends at its first NUL.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Comm(pub(crate) [u8; 16]);

impl Comm {
    /// Zeroes the bytes after the first NUL, which may be left over from a longer, earlier name.
    pub(crate) fn zero_padded(mut self) -> Self {
        let length = self.0.iter().take_while(|&&byte| byte != 0).count();
        self.0[length..].fill(0);
        self
    }
}

impl Display for Comm {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Escaped(self.0.split(|&byte| byte == 0).next().unwrap_or_default()).fmt(f)
    }
}

/// The first bytes of a user's input, kept so that a refusal can quote them without allocating.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Excerpt {
    bytes: [u8; 30],
    length: u8,
    is_truncated: bool,
}

impl From<&[u8]> for Excerpt {
    fn from(text: &[u8]) -> Self {
        let mut bytes = [0; 30];
        let length = text.len().min(bytes.len());
        bytes[..length].copy_from_slice(&text[..length]);
        Self {
            bytes,
            length: length as u8,
            is_truncated: length < text.len(),
        }
    }
}

impl Display for Excerpt {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let ellipsis = if self.is_truncated { "..." } else { "" };
        write!(
            f,
            "'{}{ellipsis}'",
            Escaped(&self.bytes[..self.length.into()])
        )
    }
}
