// SPDX-License-Identifier: GPL-2.0

//! Numbers and users' bytes, as they appear in output.

use core::fmt::{self, Display, Formatter, Write};

/// Prints a `u64` without dividing, which can panic in a 32-bit Arm kernel.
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

/// Prints bytes as printable ASCII, reversibly: `\\` for a backslash, and `\xNN` for any other
/// byte that could end a line, drive a terminal or be trimmed.
pub(crate) struct Escaped<'a>(pub(crate) &'a [u8]);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (at, &byte) in self.0.iter().enumerate() {
            match byte {
                b'\\' => f.write_str("\\\\")?,
                b'!'..=b'~' => f.write_char(byte.into())?,
                b' ' if at != 0 && at != self.0.len() - 1 => f.write_char(' ')?,
                _ => write!(f, "\\x{byte:02x}")?,
            }
        }
        Ok(())
    }
}

/// A task's name, padded with zero bytes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Comm(pub(crate) [u8; 16]);

impl Comm {
    /// The same name, with nothing left after it of a longer one.
    pub(crate) fn cleaned(mut self) -> Self {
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

/// The start of something that a user wrote, to quote in a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Excerpt {
    bytes: [u8; 30],
    length: u8,
    cut: bool,
}

impl From<&[u8]> for Excerpt {
    fn from(text: &[u8]) -> Self {
        let mut bytes = [0; 30];
        let length = text.len().min(bytes.len());
        bytes[..length].copy_from_slice(&text[..length]);
        Self {
            bytes,
            length: length as u8,
            cut: length < text.len(),
        }
    }
}

impl Display for Excerpt {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let more = if self.cut { "..." } else { "" };
        write!(f, "'{}{more}'", Escaped(&self.bytes[..self.length.into()]))
    }
}
