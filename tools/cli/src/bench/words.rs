// SPDX-License-Identifier: GPL-2.0

//! From the text of a command to the words that are executed.

use anyhow::{Context, Result};
use pmccount_client::text::quoted;
use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

const SHELLS: [&str; 2] = ["/bin/sh", "/bin/bash"];

/// The bytes of `text` that only a shell can act on, since no quotes or backslash protect them.
fn operators(text: &[u8]) -> Vec<u8> {
    let (mut bytes, mut quote, mut found) = (text.iter().copied(), None, Vec::new());
    while let Some(byte) = bytes.next() {
        match (quote, byte) {
            (Some(open), _) if byte == open => quote = None,
            (Some(b'\''), _) => {}
            (_, b'\\') => _ = bytes.next(),
            (_, b'$' | b'`') => found.push(byte),
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, _) if b"|&;<>()*?[#~\n".contains(&byte) => found.push(byte),
            _ => {}
        }
    }
    found
}

/// The words that have a shell run `text`, and fail as soon as it can see that a part has.
fn in_shell(text: &[u8]) -> Vec<OsString> {
    // An older dash has no `pipefail`.
    let shell: &[&str] = match (text.contains(&b'|'), Path::new(SHELLS[1]).exists()) {
        (false, _) => &[SHELLS[0], "-ec"],
        (true, has_bash) => &[SHELLS[usize::from(has_bash)], "-o", "pipefail", "-ec"],
    };
    let words = shell.iter().map(OsString::from);
    words.chain([OsStr::from_bytes(text).into()]).collect()
}

/// A shell is used only where it is needed, since its work would be counted and would hide part of a change.
pub fn of(command: &OsStr) -> Result<Vec<OsString>> {
    let text = command.as_bytes().trim_ascii();
    if !operators(text).is_empty() {
        return Ok(in_shell(text));
    }
    let words = shlex::bytes::split(text)
        .with_context(|| format!("the command {} ends inside quotes", quoted(command)))?;
    if words.first().context("a command is empty")?.contains(&b'=') {
        return Ok(in_shell(text));
    }
    Ok(words.into_iter().map(OsString::from_vec).collect())
}

pub fn is_shell(words: &[OsString]) -> bool {
    SHELLS.iter().any(|&shell| words[0] == shell)
}

#[test]
fn a_shell_is_used_only_where_it_is_needed() {
    let words = |command: &str| {
        of(command.as_ref())
            .map(|words| words.join("|".as_ref()))
            .ok()
    };
    for (command, expected) in [
        ("  ls -l 'a b'  c\\ d --x=1\r\n", "ls|-l|a b|c d|--x=1"),
        (
            r#"db :memory: "select count(*) from t;""#,
            "db|:memory:|select count(*) from t;",
        ),
        (
            r#"awk '{ print $1 "`" }' \* "\$'""#,
            r#"awk|{ print $1 "`" }|*|$'"#,
        ),
    ] {
        assert_eq!(words(command).unwrap(), expected);
    }
    for command in [
        "ls >x",
        "A=1 ls",
        "ls *",
        "ls; ls",
        "ls \"$HOME\"",
        r"ls '\'*",
        r#"ls "'"*"#,
    ] {
        assert_eq!(words(command).unwrap(), *format!("/bin/sh|-ec|{command}"));
    }
    assert_eq!(["", " ", "ls 'a"].map(words), [None, None, None]);
}
