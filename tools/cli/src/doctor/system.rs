// SPDX-License-Identifier: GPL-2.0

//! Facts about the machine that can be read without the module and without privileges.

use flate2::read::GzDecoder;
use pmccount_client::{events::distinct, process::read_lossily};
use rustix::fs::Access;
use std::{
    fmt,
    fs::File,
    io::{self, Read},
    path::PathBuf,
};

/// The first two numbers of a version, such as 7.3. A later series compares as greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series {
    major: u32,
    minor: u32,
}

impl Series {
    /// The series of a version such as 7.3.8-amd64. A number that it lacks is 0.
    pub fn of(version: &str) -> Self {
        let mut numbers = version
            .split(|character: char| !character.is_ascii_digit())
            .map(|digits| digits.parse().unwrap_or(0));
        let mut next = || numbers.next().unwrap_or(0);
        let (major, minor) = (next(), next());
        Self { major, minor }
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

pub struct System {
    /// The directory that paths are relative to. It is `/` except in tests.
    root: PathBuf,
    pub release: String,
    config: Option<String>,
}

impl System {
    pub fn at(root: PathBuf) -> Self {
        let mut this = Self {
            root,
            release: String::new(),
            config: None,
        };
        this.release = this.read("proc/sys/kernel/osrelease");
        let compressed = File::open(this.path("proc/config.gz"))
            .and_then(|file| io::read_to_string(GzDecoder::new(file)));
        let plain = [
            format!("boot/config-{}", this.release),
            this.kernel_file("config"),
            this.kernel_file("build/.config"),
        ];
        this.config = compressed.ok().or_else(|| {
            plain
                .iter()
                .find_map(|path| read_lossily(this.path(path)).ok())
        });
        this
    }

    /// The different lines of `/proc/cpuinfo` that have one of `keys`, with single spaces.
    pub fn cpu_facts(&self, keys: &[&str]) -> Vec<String> {
        let is_wanted = |line: &&str| {
            line.split_once(':')
                .is_some_and(|(key, _)| keys.contains(&key.trim()))
        };
        let tidy = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        distinct(
            self.read("proc/cpuinfo")
                .lines()
                .filter(is_wanted)
                .map(tidy),
        )
    }

    /// Whether the CPU is of one of AMD's families from Zen on.
    pub fn is_zen(&self) -> bool {
        let facts = self.cpu_facts(&["vendor_id", "cpu family"]);
        let is_zen_family = |fact: &String| {
            fact.strip_prefix("cpu family : ")
                .and_then(|number| number.parse().ok())
                >= Some(0x17)
        };
        facts.iter().any(|fact| fact.ends_with("AuthenticAMD")) && facts.iter().any(is_zen_family)
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    /// Returns the path of `file` in the running kernel's directory under `lib/modules`.
    pub fn kernel_file(&self, file: &str) -> String {
        format!("lib/modules/{}/{file}", self.release)
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    /// Returns a file's text, trimmed. A file that can't be read gives an empty string.
    pub fn read(&self, path: &str) -> String {
        read_lossily(self.path(path))
            .unwrap_or_default()
            .trim()
            .into()
    }

    /// Returns the names of a directory's entries.
    pub fn list(&self, path: &str) -> Vec<String> {
        let entries = self.path(path).read_dir().into_iter().flatten().flatten();
        entries
            .map(|entry| entry.file_name().to_string_lossy().into())
            .collect()
    }

    pub fn series(&self) -> Series {
        Series::of(&self.release)
    }

    /// The version of the kernel's compiler. The metadata starts with it, and is believed first, because
    /// a distribution may ship a configuration that was made with another compiler.
    pub fn kernels_rustc(&self) -> Option<String> {
        let mut start = Vec::new();
        _ = File::open(self.path(&self.kernel_file("build/rust/libkernel.rmeta")))
            .and_then(|file| file.take(512).read_to_end(&mut start));
        let start = String::from_utf8_lossy(&start);
        let in_metadata = start
            .split(|character| !matches!(character, ' '..='~'))
            .find_map(|text| text.get(text.find("rustc ")?..));
        let version = in_metadata.or(self.config("RUSTC_VERSION_TEXT"))?;
        (!version.is_empty()).then(|| version.into())
    }

    /// Whether this process may read and write `path`.
    pub fn may_use(&self, path: &str) -> bool {
        rustix::fs::access(self.path(path), Access::READ_OK | Access::WRITE_OK).is_ok()
    }

    /// Whether `path` is a symbolic link to nothing.
    pub fn has_dangling_link(&self, path: &str) -> bool {
        self.path(path).is_symlink() && !self.has(path)
    }

    /// Returns the value of `CONFIG_<name>`, which is empty if the option is not set. Returns
    /// `None` if the kernel's configuration could not be found.
    pub fn config(&self, name: &str) -> Option<&str> {
        let value = self.config.as_ref()?.lines().find_map(|line| {
            line.strip_prefix("CONFIG_")?
                .strip_prefix(name)?
                .strip_prefix('=')
        });
        Some(value.unwrap_or_default().trim_matches('"'))
    }

    pub fn is_module_loaded(&self) -> bool {
        self.has("sys/module/pmccount")
    }

    pub fn is_module_installed(&self) -> bool {
        let index = self.read(&self.kernel_file("modules.dep"));
        let mut paths = index.lines().filter_map(|line| line.split(':').next());
        paths.any(|path| path.contains("pmccount.ko") && self.has(&self.kernel_file(path)))
    }
}
