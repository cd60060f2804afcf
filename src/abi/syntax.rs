// SPDX-License-Identifier: GPL-2.0

//! Helpers that split commands, parameters and event lists into words, and parse numbers.

/// Whether `text` is `word`, in any letter case.
pub fn is(text: &[u8], word: &str) -> bool {
    text.eq_ignore_ascii_case(word.as_bytes())
}

/// Splits `text` at the first `separator`, and trims both sides.
pub fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|&byte| byte == separator)?;
    Some((text[..at].trim_ascii(), text[at + 1..].trim_ascii()))
}

/// Splits `text`, which must already be trimmed, into its first word and the rest.
pub fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let end = text.iter().position(u8::is_ascii_whitespace);
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

/// Splits a list at its commas, and trims each item. A comma inside `cpu/.../` doesn't split it.
pub fn items(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut between_slashes = false;
    text.split(move |&byte| {
        between_slashes ^= byte == b'/';
        byte == b',' && !between_slashes
    })
    .map(<[u8]>::trim_ascii)
}

/// Splits a command into words. White space next to punctuation or inside `cpu/.../` doesn't end a
/// word, so `events = cycles, r11` is one word.
pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = text.trim_ascii();
    core::iter::from_fn(move || {
        let mut between_slashes = false;
        let mut previous = b',';
        let mut after_space = false;
        let end = rest.iter().position(|&byte| {
            if byte.is_ascii_whitespace() {
                after_space = true;
                return false;
            }
            let joined = between_slashes || b",=:".contains(&previous) || b",=:/".contains(&byte);
            between_slashes ^= byte == b'/';
            previous = byte;
            core::mem::take(&mut after_space) && !joined
        });
        let word;
        (word, rest) = rest.split_at(end.unwrap_or(rest.len()));
        (!word.is_empty()).then_some(word.trim_ascii())
    })
}

/// Parses an unsigned number in `radix`. Returns `None` if `text` is empty, has any other
/// character, or overflows 64 bits.
pub fn digits(text: &[u8], radix: u32) -> Option<u64> {
    text.first()?;
    text.iter().try_fold(0u64, |number, &byte| {
        let digit = char::from(byte).to_digit(radix)?;
        number.checked_mul(radix.into())?.checked_add(digit.into())
    })
}

/// Parses a number that is hexadecimal if it starts with `0x`, and otherwise in `radix`.
pub fn number(text: &[u8], radix: u32) -> Option<u64> {
    match text {
        [b'0', b'x' | b'X', rest @ ..] => digits(rest, 16),
        _ => digits(text, radix),
    }
}
