// SPDX-License-Identifier: GPL-2.0

//! Starting a command.

use super::{ending::Ending, running::Running, user::User};
use crate::text::quoted;
use anyhow::{ensure, Context, Result};
use rustix::{
    io::Errno,
    process::{self, Pid, Signal, WaitId, WaitIdOptions},
};
use std::{
    env,
    ffi::{OsStr, OsString},
    fmt,
    fs::File,
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::Arc,
};

/// The error for a command that could not be started: its name, and why not.
#[derive(Debug)]
pub struct CannotRun(pub OsString, pub io::Error);

impl CannotRun {
    /// Returns the exit status that a shell gives for the same error.
    pub fn ending(&self) -> Ending {
        Ending::Code(if self.1.kind() == io::ErrorKind::NotFound {
            127
        } else {
            126
        })
    }
}

impl fmt::Display for CannotRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "cannot run {}: {}; check its name, its mode and PATH",
            quoted(&self.0),
            self.1
        )
    }
}

impl std::error::Error for CannotRun {}

/// Returns the file that running `name` would execute, searching `PATH`.
pub fn find_program(name: &OsStr) -> Result<PathBuf, CannotRun> {
    Launch::default().find(name)
}

fn not_found(name: &OsStr) -> CannotRun {
    let is_there = name.as_encoded_bytes().contains(&b'/') && Path::new(name).exists();
    let errno = if is_there {
        Errno::ACCESS
    } else {
        Errno::NOENT
    };
    CannotRun(name.into(), errno.into())
}

/// Calls `start` with the command `words`. A file that the kernel can't execute is given to the
/// shell, as `execvp` does for a script with no `#!`.
fn start_or_interpret<T>(
    words: &[OsString],
    start: impl Fn(&mut Command) -> io::Result<T>,
) -> Result<T> {
    let (program, arguments) = words.split_first().context("the command is empty")?;
    let outcome = match start(Command::new(program).args(arguments)) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => start(
            Command::new("/bin/sh")
                .arg(find_program(program)?)
                .args(arguments),
        ),
        outcome => outcome,
    };
    Ok(outcome.map_err(|error| CannotRun(program.clone(), error))?)
}

/// Stops this process, and once it is continued replaces it with the command `words`. This is what
/// [`Launch::holder`] has to call.
pub fn wait_and_become(words: &[OsString]) -> Result<Ending> {
    // If the parent dies or fails meanwhile, the command never runs.
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    process::kill_process(process::getpid(), Signal::STOP)?;
    process::set_parent_process_death_signal(None)?;
    start_or_interpret(words, |command| Err(command.exec()))
}

/// One of a command's three standard files.
#[derive(Clone, Default)]
pub enum Stream {
    /// This process's own.
    #[default]
    Inherited,
    /// `/dev/null`.
    Null,
    /// A duplicate of this file's descriptor.
    File(Arc<File>),
    /// The file that has this path when the command starts, for reading.
    Path(PathBuf),
}

impl Stream {
    fn open(&self) -> io::Result<Stdio> {
        Ok(match self {
            Self::Inherited => Stdio::inherit(),
            Self::Null => Stdio::null(),
            Self::File(file) => file.try_clone()?.into(),
            Self::Path(path) => File::open(path)?.into(),
        })
    }
}

/// A command, and how it is started. It is started with `posix_spawn`, because after a fork its count would
/// include freeing a copy of this process.
#[derive(Clone, Default)]
pub struct Launch {
    /// The program and its arguments.
    pub words: Vec<OsString>,
    /// Whom to run it as, if not as this process's user.
    pub user: Option<User>,
    /// The environment variables that it does not get.
    pub hidden_variables: Vec<OsString>,
    /// Those that it gets besides this process's. A later one takes the place of an earlier.
    pub variables: Vec<(OsString, OsString)>,
    /// Its standard input, output and error.
    pub streams: [Stream; 3],
    /// Only a command that is counted without its children needs this. It is the start of a command line
    /// that passes the words which follow it to [`wait_and_become`].
    pub holder: Vec<OsString>,
}

impl Launch {
    /// A program with its arguments, which gets this process's user, environment and standard files.
    pub fn new(words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self {
            words: words.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// The shell's command `script`, which is started in the same way.
    pub fn with_script(&self, script: &OsStr) -> Self {
        Self {
            words: vec!["/bin/sh".into(), "-c".into(), script.into()],
            ..self.clone()
        }
    }

    /// Returns the file that the command would execute for `name`, searching its own `PATH`.
    pub fn find(&self, name: &OsStr) -> Result<PathBuf, CannotRun> {
        let own = self.variables.iter().rfind(|(name, _)| name == "PATH");
        let folders = own.map(|(_, value)| value.clone()).or(env::var_os("PATH"));
        which::which_in(name, folders, env::current_dir().unwrap_or_default())
            .map_err(|_| not_found(name))
    }

    /// Gives `command` the environment that this one has.
    pub fn set_environment(&self, command: &mut Command) {
        command.envs(self.user.iter().flat_map(User::variables));
        // After `env_clear` the standard library would fork.
        for name in &self.hidden_variables {
            command.env_remove(name);
        }
        command.envs(self.variables.iter().cloned());
    }

    /// Starts the command.
    pub fn start(&self) -> Result<Running> {
        self.start_words(&self.words)
    }

    /// Runs the command to its end, as the script that comes `when` the counted one does.
    pub(crate) fn run_script(&self, when: &str) -> Result<()> {
        let status = self.spawn(&self.words)?.wait()?;
        let is_silenced = matches!(self.streams[2], Stream::Null);
        let remedy = if is_silenced {
            "; show its output to see why"
        } else {
            ""
        };
        ensure!(
            status.success(),
            "the script {when} the command failed, with {status}{remedy}"
        );
        Ok(())
    }

    fn spawn(&self, words: &[OsString]) -> Result<Child> {
        if let [Stream::Path(path), ..] = &self.streams {
            let context = || format!("cannot take the input from {}", quoted(path));
            // Opening a FIFO could wait for ever.
            let is_file = path.metadata().with_context(context)?.is_file();
            ensure!(
                is_file,
                "{}: only a regular file gives each run the same",
                context()
            );
            File::open(path).with_context(context)?;
        }
        start_or_interpret(words, |command| {
            let [input, output, errors] = &self.streams;
            command
                .stdin(input.open()?)
                .stdout(output.open()?)
                .stderr(errors.open()?);
            self.set_environment(command);
            match &self.user {
                Some(user) => user.spawn(command),
                None => command.spawn(),
            }
        })
    }

    fn start_words(&self, words: &[OsString]) -> Result<Running> {
        Running::of_child(self.spawn(words)?)
    }

    /// Starts a process that becomes the command at [`Running::release`], and returns it with its PID.
    pub(crate) fn hold(&self) -> Result<(Running, u32)> {
        ensure!(
            !self.holder.is_empty(),
            "a command that is counted without its children needs a holder"
        );
        let held = self.start_words(&[&self.holder[..], &self.words].concat())?;
        let number = held.child_pid().unwrap_or(0);
        let pid = Pid::from_raw(number as i32).context("the command has gone")?;
        let changes = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        process::waitid(WaitId::Pid(pid), changes)?;
        Ok((held, number))
    }
}
