// SPDX-License-Identifier: GPL-2.0

//! Escaping that makes names safe in a terminal, a spreadsheet and JSON.

use std::{ffi::OsStr, fmt::Write, os::unix::ffi::OsStrExt};

/// Undoes the escaping of a name in the module's files.
pub fn unescape(text: &str) -> Vec<u8> {
    if !text.contains('\\') {
        return text.into();
    }
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    while let [first, after @ ..] = rest {
        let hex = |digits: &[u8]| crate::abi::syntax::digits(digits, 16).map(|byte| byte as u8);
        let (byte, after) = match (first, after) {
            (b'\\', [b'\\', after @ ..]) => (b'\\', after),
            (b'\\', [b'x', high, low, tail @ ..]) => {
                hex(&[*high, *low]).map_or((b'\\', after), |byte| (byte, tail))
            }
            _ => (*first, after),
        };
        bytes.push(byte);
        rest = after;
    }
    bytes
}

/// Escapes a name so that [`unescape`] can recover it.
///
/// A backslash becomes `\\`. These become `\xNN` for each byte: invalid UTF-8, unprintable
/// characters, a space at either end, a first character that would start a spreadsheet formula, and
/// the characters in `also`.
pub fn escape_with(bytes: &[u8], also: &str) -> String {
    // Most names need no escape, and a report can have thousands in each interval.
    let is_plain = |byte: &u8| {
        matches!(byte, b'!'..=b'[' | b']'..=b'~') && !also.bytes().any(|other| other == *byte)
    };
    if let (Ok(text), false) = (
        std::str::from_utf8(bytes),
        matches!(bytes, [b'=' | b'+' | b'-' | b'@', ..]),
    ) {
        if bytes.iter().all(is_plain) {
            return text.into();
        }
    }
    let mut text = String::new();
    let hex = |text: &mut String, bytes: &[u8]| {
        bytes
            .iter()
            .for_each(|byte| _ = write!(text, "\\x{byte:02x}"))
    };
    let mut bytes_left = bytes.len();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            bytes_left -= character.len_utf8();
            let is_special = match character {
                _ if also.contains(character) => true,
                ' ' => text.is_empty() || bytes_left == 0,
                '=' | '+' | '-' | '@' => text.is_empty(),
                '!'..='~' => false,
                // `str::escape_debug` leaves printable characters unchanged. It escapes a combining
                // mark at the start of a string, so a letter is put first.
                _ => format!("a{character}").escape_debug().count() != 2,
            };
            match character {
                _ if is_special => hex(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes()),
                '\\' => text.push_str("\\\\"),
                _ => text.push(character),
            }
        }
        bytes_left -= chunk.invalid().len();
        hex(&mut text, chunk.invalid());
    }
    text
}

/// Like [`escape_with`], with no additional characters to escape.
pub fn escape(bytes: &[u8]) -> String {
    escape_with(bytes, "")
}

/// Quotes and escapes a path or an argument for use in a message.
pub fn quoted(text: impl AsRef<OsStr>) -> String {
    escape(&[b"'", text.as_ref().as_bytes(), b"'"].concat())
}

/// Formats a command and its arguments as one escaped line.
pub fn command(words: &[std::ffi::OsString]) -> String {
    escape(words.join(OsStr::new(" ")).as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::text::Escaped;

    #[test]
    fn a_name_stays_text() {
        for (name, shown) in [
            (&b"a \"b\", c-d"[..], r#"a "b", c-d"#),
            (b"=1+1", r"\x3d1+1"),
            (b"@x", r"\x40x"),
            (b" a\n\x1b[2J ", r"\x20a\x0a\x1b[2J\x20"),
            (b"caf\xc3\xa9 \xff\xc3", r"café \xff\xc3"),
            (
                "e\u{301}\u{202e}\u{9b}".as_bytes(),
                "e\u{301}\\xe2\\x80\\xae\\xc2\\x9b",
            ),
            (br"\x41", r"\\x41"),
        ] {
            assert_eq!(escape(name), shown);
        }
        assert_eq!(escape_with(b"a;b", ";"), r"a\x3bb");
    }

    #[test]
    fn both_kinds_of_escaping_can_be_undone() {
        for [first, second] in (0..=u16::MAX).map(u16::to_le_bytes) {
            let name = [first, second, b'x', b'4', first];
            assert_eq!(unescape(&escape(&name)), name);
            assert_eq!(unescape(&Escaped(&name).to_string()), name);
        }
    }
}
