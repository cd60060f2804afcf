// SPDX-License-Identifier: GPL-2.0

//! Splits a shell's script into simple commands.

use std::mem;

/// The command that is being read, in the script itself or in one substitution.
#[derive(Default)]
struct Level {
    text: Vec<u8>,
    quote: Option<u8>,
    /// The byte that ends the substitution.
    closer: Option<u8>,
    /// How many subshells are open.
    depth: usize,
    is_arithmetic: bool,
}

impl Level {
    fn end_command(&mut self, commands: &mut Vec<Vec<u8>>) {
        let text = mem::take(&mut self.text);
        if !self.is_arithmetic {
            commands.push(text);
        }
    }
}

/// `text` from its first newline on.
fn end_of_line(text: &[u8]) -> &[u8] {
    &text[text
        .iter()
        .position(|&byte| byte == b'\n')
        .unwrap_or(text.len())..]
}

/// The word that ends a here-document, given what follows its `<<`.
fn delimiter_in(text: &[u8]) -> Vec<u8> {
    let text = text.strip_prefix(b"-").unwrap_or(text).trim_ascii_start();
    let word = text
        .iter()
        .take_while(|byte| !b" \t\n;&|<>()".contains(byte));
    word.filter(|byte| !b"'\"\\".contains(byte))
        .copied()
        .collect()
}

/// What follows the here-document at the start of `text`.
fn after_document<'a>(mut text: &'a [u8], delimiter: &[u8]) -> &'a [u8] {
    while !text.is_empty() {
        let end = end_of_line(text);
        let line = &text[..text.len() - end.len()];
        text = end.get(1..).unwrap_or_default();
        if line.trim_ascii() == delimiter {
            break;
        }
    }
    text
}

/// The commands of `script`, without its comments and here-documents. One that is substituted comes before the
/// command that it is in, and leaves a `$` there.
pub fn commands_in(mut script: &[u8]) -> Vec<Vec<u8>> {
    let (mut commands, mut delimiters) = (Vec::new(), Vec::new());
    let (mut level, mut outer) = (Level::default(), Vec::new());
    while let [byte, rest @ ..] = script {
        let (byte, here) = (*byte, mem::replace(&mut script, rest));
        let is_closer = level.closer == Some(byte) && level.depth == 0;
        match (here, level.quote) {
            (_, Some(quote)) if quote == byte => {
                level.quote = None;
                level.text.push(byte);
            }
            (_, Some(b'\'')) => level.text.push(byte),
            ([b'\\', escaped, after @ ..], _) => {
                level.text.extend([byte, *escaped]);
                script = after;
            }
            (_, None) if is_closer => {
                level.end_command(&mut commands);
                level = outer.pop().unwrap_or_default();
            }
            ([b'$', b'(', after @ ..] | [b'`', after @ ..], _) => {
                level.text.push(b'$');
                outer.push(mem::take(&mut level));
                level.closer = Some(if byte == b'`' { byte } else { b')' });
                level.is_arithmetic = here.starts_with(b"$((");
                script = after;
            }
            (_, Some(_)) => level.text.push(byte),
            ([b'\'' | b'"', ..], _) => {
                level.quote = Some(byte);
                level.text.push(byte);
            }
            ([b'#', ..], _) if level.text.last().is_none_or(u8::is_ascii_whitespace) => {
                script = end_of_line(rest);
            }
            ([b'<', b'<', after @ ..], _) if !level.is_arithmetic => {
                level.text.extend(b"<<");
                // Three of them are bash's here-string, which is a word.
                if !after.starts_with(b"<") {
                    delimiters.push(delimiter_in(after));
                }
                script = after;
            }
            // This ends a pattern of `case`.
            ([b')', ..], _) if level.depth == 0 => level.text.clear(),
            ([b'\n' | b';' | b'&' | b'|' | b'(' | b')', ..], _) => {
                level.end_command(&mut commands);
                level.depth = level.depth + usize::from(byte == b'(') - usize::from(byte == b')');
                if byte == b'\n' {
                    for delimiter in delimiters.drain(..) {
                        script = after_document(script, &delimiter);
                    }
                }
            }
            _ => level.text.push(byte),
        }
    }
    level.end_command(&mut commands);
    commands
}
