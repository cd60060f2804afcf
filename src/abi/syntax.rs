// SPDX-License-Identifier: GPL-2.0

//! The pieces that commands, parameters and event lists are made of.

/// Whether `text` is `word`, in any letter case.
pub(crate) fn is(text: &[u8], word: &str) -> bool {
    text.eq_ignore_ascii_case(word.as_bytes())
}

/// Splits `text` at the first `separator`, and trims both sides.
pub(crate) fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|&byte| byte == separator)?;
    Some((text[..at].trim_ascii(), text[at + 1..].trim_ascii()))
}

/// Splits trimmed `text` at its first white space.
pub(crate) fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let end = text.iter().position(u8::is_ascii_whitespace);
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

/// The trimmed items of a list. A comma between slashes is part of its item.
pub(crate) fn items(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut between_slashes = false;
    text.split(move |&byte| {
        between_slashes ^= byte == b'/';
        byte == b',' && !between_slashes
    })
    .map(<[u8]>::trim_ascii)
}

/// The words of a command. Space beside punctuation, or between slashes, does not end a word.
pub(crate) fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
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

/// Reads digits in `radix`. There is no sign, and a number past 64 bits is `None`.
pub(crate) fn digits(text: &[u8], radix: u32) -> Option<u64> {
    text.first()?;
    text.iter().try_fold(0u64, |number, &byte| {
        let digit = char::from(byte).to_digit(radix)?;
        number.checked_mul(radix.into())?.checked_add(digit.into())
    })
}

/// Reads a hexadecimal number after `0x`, and otherwise one in `radix`.
pub(crate) fn number(text: &[u8], radix: u32) -> Option<u64> {
    match text {
        [b'0', b'x' | b'X', rest @ ..] => digits(rest, 16),
        _ => digits(text, radix),
    }
}
