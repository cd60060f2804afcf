// SPDX-License-Identifier: GPL-2.0

//! Formatting of 64-bit numbers, and of untrusted bytes such as task names.

use core::{
    cmp::Ordering,
    fmt::{self, Display, Formatter, Write},
};

/// Prints a `u64` in decimal without dividing, because a 64-bit division can panic in a 32-bit Arm
/// kernel.
#[derive(Clone, Copy)]
pub struct Decimal(pub u64);

const POWERS_OF_TEN: [u64; 20] = {
    let mut powers = [1; 20];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// The digits that are found by a 32-bit division. Those before them are found by subtraction.
const LOW_DIGITS: usize = 9;

impl Decimal {
    /// The number of digits, or `width` if that is more.
    #[inline(always)]
    pub(super) fn length_or(self, width: usize) -> usize {
        let longer = POWERS_OF_TEN.iter().skip(width);
        width + longer.take_while(|&&power| power <= self.0).count()
    }

    /// Puts the digits at the end of `text`, which has room for them.
    #[inline(always)]
    pub(super) fn put_at_end_of(self, text: &mut [u8]) {
        let mut rest = match self.0 < POWERS_OF_TEN[LOW_DIGITS] {
            true => self.0 as u32,
            false => self.put_high_digits(text),
        };
        for digit in text.iter_mut().rev() {
            (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
            if rest == 0 {
                break;
            }
        }
    }

    /// Puts the digits at the end of `text`, with zeros for the low ones, and returns the value of those.
    #[inline(never)]
    fn put_high_digits(self, text: &mut [u8]) -> u32 {
        let (mut rest, length) = (self.0, self.length_or(LOW_DIGITS));
        let start = text.len().saturating_sub(length);
        text[start..].fill(b'0');
        for (digit, &power) in text[start..]
            .iter_mut()
            .zip(POWERS_OF_TEN[LOW_DIGITS..length].iter().rev())
        {
            for bit in (0..4).rev() {
                if rest >> bit >= power {
                    rest -= power << bit;
                    *digit += 1 << bit;
                }
            }
        }
        rest as u32
    }
}

impl Display for Decimal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let text = &mut [0; POWERS_OF_TEN.len()][..self.length_or(1)];
        self.put_at_end_of(text);
        f.pad(core::str::from_utf8(text).map_err(|_| fmt::Error)?)
    }
}

/// Prints a part of a whole as a percentage with two decimals, rounded down.
pub struct Percent(pub u64, pub u64);

impl Display for Percent {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        // This is a binary search, in place of a division.
        let fits =
            |share: u32| u128::from(share) * u128::from(self.1) <= u128::from(self.0) * 10_000;
        let share = (0..14).rev().fold(0, |share, bit| match share | 1 << bit {
            more if more <= 10_000 && self.1 != 0 && fits(more) => more,
            _ => share,
        });
        write!(f, "{:4}.{:02}", share / 100, share % 100)
    }
}

/// Prints bytes as printable ASCII from which they can be recovered. A backslash becomes `\\`. A
/// byte that is not printable ASCII, or a space at either end, becomes `\xNN`.
pub struct Escaped<'a>(pub &'a [u8]);

impl Escaped<'_> {
    /// Whether the bytes are sure to be printed as they are.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        self.0
            .iter()
            .all(|&byte| byte.is_ascii_graphic() && byte != b'\\')
    }
}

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
#[derive(Clone, Copy, Default, Eq)]
#[repr(align(8))]
pub struct Comm(pub [u8; 16]);

impl PartialEq for Comm {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.rank() == other.rank()
    }
}

impl Ord for Comm {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for Comm {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Comm {
    /// The name of a row that sums what has no row of its own.
    pub const OTHERS: Self = Self(*b"(others)\0\0\0\0\0\0\0\0");

    /// A number that sorts as the bytes do. Each fork compares many names, and `memcmp` is a call.
    #[inline(always)]
    fn rank(&self) -> u128 {
        u128::from_be_bytes(self.0)
    }

    /// The first 15 bytes of `name`, which is as much as the kernel keeps.
    pub fn of(name: &[u8]) -> Self {
        let mut comm = Self::default();
        comm.0[..15]
            .iter_mut()
            .zip(name)
            .for_each(|(place, &byte)| *place = byte);
        comm
    }

    /// Zeroes the bytes after the first NUL, which may be left over from a longer, earlier name.
    pub fn zero_padded(mut self) -> Self {
        const ONES: u128 = u128::from_le_bytes([1; 16]);
        let bytes = u128::from_le_bytes(self.0);
        // The lowest bit that is set here is the top bit of the first NUL.
        let nuls = bytes.wrapping_sub(ONES) & !bytes & ONES << 7;
        self.0 = (bytes & (nuls ^ nuls.wrapping_sub(1))).to_le_bytes();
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
pub struct Excerpt {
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
