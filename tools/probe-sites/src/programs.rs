// SPDX-License-Identifier: GPL-2.0

//! The programs that a command line will run, as far as its words tell.
//!
//! A program's loader is run to list its libraries. So a word counts only where it is sure to be executed,
//! and not where it may name a file that is only to be read.

use super::script::commands_in;
use pmccount_client::process::Launch;
use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::Read,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

/// The programs that run another, which is the first of their arguments to be one.
const WRAPPERS: [&str; 17] = [
    "chrt", "command", "env", "exec", "ionice", "nice", "nohup", "numactl", "prlimit", "setarch",
    "setpriv", "setsid", "stdbuf", "taskset", "time", "timeout", "unshare",
];
const SHELLS: [&str; 5] = ["ash", "bash", "dash", "sh", "zsh"];
/// The shell's words that can come before a command.
const KEYWORDS: [&str; 9] = [
    "!", "{", "do", "elif", "else", "if", "then", "until", "while",
];

/// How deep wrappers and scripts are followed, and how much of a script is read.
const MOST_DEPTH: usize = 8;
const SCRIPT_BYTES: u64 = 64 << 10;

pub struct Program {
    pub path: PathBuf,
    /// How it is started, with the variables that the command line has set.
    pub launch: Launch,
    /// Whether it is there only to start the others.
    pub is_wrapper: bool,
}

fn is_among(word: &OsStr, names: &[&str]) -> bool {
    Path::new(word)
        .file_name()
        .is_some_and(|name| names.iter().any(|&own| name == own))
}

/// The name and the value of a word such as `LD_PRELOAD=a.so`.
fn assignment(word: &OsStr) -> Option<(OsString, OsString)> {
    let (name, value) = word.to_str()?.split_once('=')?;
    let is_name = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then(|| (name.into(), value.into()))
}

fn start_of(path: &Path) -> Vec<u8> {
    let mut text = Vec::new();
    if path.is_file() {
        _ = File::open(path).and_then(|file| file.take(SCRIPT_BYTES).read_to_end(&mut text));
    }
    text
}

/// The words of `text`, as far as its quotes are closed.
fn words_in(text: &[u8]) -> Vec<OsString> {
    shlex::bytes::Shlex::new(text)
        .map(OsString::from_vec)
        .collect()
}

/// Adds the programs of each command in a shell's `script`.
fn add_script(script: &[u8], launch: &Launch, depth: usize, found: &mut Vec<Program>) {
    for command in commands_in(script) {
        add_command(&words_in(&command), launch.clone(), depth, found);
    }
}

fn add_command(mut words: &[OsString], mut launch: Launch, depth: usize, found: &mut Vec<Program>) {
    while let [first, rest @ ..] = words {
        match assignment(first) {
            Some(variable) => launch.variables.push(variable),
            None if is_among(first, &KEYWORDS) => {}
            None => break,
        }
        words = rest;
    }
    let ([name, arguments @ ..], ..MOST_DEPTH) = (words, depth) else {
        return;
    };
    let (path, before) = (launch.find(name).ok(), found.len());
    if is_among(name, &WRAPPERS) {
        let begins_command =
            |word: &OsString| assignment(word).is_some() || launch.find(word).is_ok();
        if let Some(start) = arguments.iter().position(begins_command) {
            add_command(&arguments[start..], launch.clone(), depth + 1, found);
        }
    } else if is_among(name, &SHELLS) {
        let is_option = |word: &OsString| word.as_bytes().starts_with(b"-") || word == "pipefail";
        let (options, rest) =
            arguments.split_at(arguments.iter().take_while(|word| is_option(word)).count());
        let has_text = options.iter().any(|word| matches!(word.as_bytes(), [b'-', letters @ ..] if letters.contains(&b'c') && letters[0] != b'-'));
        match rest.first() {
            Some(text) if has_text => add_script(text.as_bytes(), &launch, depth + 1, found),
            Some(file) => add_script(&start_of(file.as_ref()), &launch, depth + 1, found),
            None => {}
        }
    } else if let Some((path, text)) = path.as_ref().zip(path.as_deref().map(start_of)) {
        if let Some(line) = text
            .strip_prefix(b"#!")
            .and_then(|rest| rest.split(|&byte| byte == b'\n').next())
        {
            let interpreter = [words_in(line), vec![path.into()]].concat();
            return add_command(&interpreter, launch, depth + 1, found);
        }
    }
    if let Some(path) = path {
        let is_wrapper = found.len() > before;
        found.push(Program {
            path,
            launch,
            is_wrapper,
        });
    }
}

/// The programs that `launch` names.
pub fn of(launch: &Launch) -> Vec<Program> {
    let mut found = Vec::new();
    add_command(&launch.words, launch.clone(), 0, &mut found);
    found
}

#[test]
fn only_a_word_that_will_be_executed_is_a_program() {
    let programs = |line: &str| {
        let found = of(&Launch::new(words_in(line.as_bytes())));
        let found = found.iter().filter(|program| !program.is_wrapper);
        let show = |program: &Program| {
            let variables = program.launch.variables.len();
            format!(
                "{}{}",
                program.path.file_name().unwrap().to_str().unwrap(),
                "+".repeat(variables)
            )
        };
        found.map(show).collect::<Vec<_>>().join(" ")
    };
    for (line, expected) in [
        ("cat /bin/ls", "cat"),
        ("timeout -s KILL 5 nice /bin/ls cat", "ls"),
        ("env -i A=1 B=2 cat ls", "cat++"),
        (
            "sh -ec 'A=1 cat ls|wc -l && if true; then exec ls; fi'",
            "cat+ wc true ls",
        ),
        ("bash -o pipefail -ec 'no-such-program cat; ls'", "ls"),
        (
            "sh -c 'cat \"a;ls b\" \\| wc # don\"t; ls\ntrue'",
            "cat true",
        ),
        (
            r#"sh -c 'cat "a $(ls "b") wc" `true` wc; ls'"#,
            "ls true cat ls",
        ),
        (r#"sh -c 'A="$( (true); wc)" ls'"#, "true wc ls+"),
        (
            r#"sh -c 'cat "\$(ls)" $((ls)) $((1 << 2))
            case a in b) ;; ls) wc; esac'"#,
            "cat wc",
        ),
        (
            "sh -c 'cat <<-\"END\" <<<ls\nwc \" alone\n\tEND\nls'",
            "cat ls",
        ),
        ("sh", "sh"),
    ] {
        assert_eq!(programs(line), expected, "{line}");
    }
}
