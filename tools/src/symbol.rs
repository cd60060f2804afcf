// SPDX-License-Identifier: GPL-2.0

//! Finding a function in a program or its libraries.

use crate::{events::distinct, process::threads_of, text::quoted};
use anyhow::{bail, Context, Result};
use object::{
    elf::{STT_FUNC, STT_GNU_IFUNC},
    read::elf::{ElfFile, ProgramHeader},
    Endianness, Object, ObjectSegment, ObjectSymbol, ReadCache,
};
use std::{
    ffi::OsStr,
    fs::{self, File},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

#[cfg(target_pointer_width = "32")]
type Header = object::elf::FileHeader32<Endianness>;
#[cfg(target_pointer_width = "64")]
type Header = object::elf::FileHeader64<Endianness>;
type Elf<'a> = ElfFile<'a, Header, &'a ReadCache<&'a File>>;

/// A function that has been found, and the file offset of its first instruction.
pub struct Function {
    pub name: String,
    /// The file's real path, for messages.
    pub path: PathBuf,
    pub file: File,
    pub offset: u64,
}

/// Returns `program` and the libraries that it is linked with, in the order in which the dynamic
/// linker searches them for a symbol.
pub fn files_of_program(program: &Path) -> Vec<PathBuf> {
    let interpreter = File::open(program).ok().and_then(|file| {
        let cache = ReadCache::new(&file);
        let elf = Elf::parse(&cache).ok()?;
        let path = elf
            .elf_program_headers()
            .iter()
            .find_map(|header| header.interpreter(elf.endian(), &cache).ok()?)?;
        Some(PathBuf::from(OsStr::from_bytes(path)))
    });
    let listing = interpreter.and_then(|loader| {
        Command::new(loader)
            .arg("--list")
            .arg(program)
            .stdin(Stdio::null())
            .output()
            .ok()
    });
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    // A line ends with the library's path and then its address in brackets.
    let libraries = listing.split(|&byte| byte == b'\n').filter_map(|line| {
        let end = line.iter().rposition(|&byte| byte == b' ')?;
        let start = line
            .windows(4)
            .position(|arrow| arrow == b" => ")
            .map_or(0, |arrow| arrow + 4);
        Some(PathBuf::from(OsStr::from_bytes(
            line.get(start..end)?.trim_ascii_start(),
        )))
    });
    [program.into()]
        .into_iter()
        .chain(libraries.filter(|path| path.exists()))
        .collect()
}

/// Returns the executable of a running process, followed by every file that it has mapped as code.
pub fn files_of_process(pid: u32) -> Result<Vec<PathBuf>> {
    // A first thread that has exited has no memory, while the rest of its process may run on.
    let mut folders = threads_of(pid)
        .into_iter()
        .map(|tid| PathBuf::from(format!("/proc/{tid}")));
    let folder = folders.find(|folder| folder.join("exe").exists());
    let folder = folder.unwrap_or(format!("/proc/{pid}").into());
    let maps = crate::process::read_lossily(folder.join("maps")).with_context(|| {
        format!("give a process that is running; cannot read the memory map of {pid}")
    })?;
    // The links in `map_files` open the mapped files even if they have been deleted or are in
    // another mount namespace.
    let mapped = maps.lines().filter_map(|line| {
        let [range, access, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (start, end) = range
            .split_once('-')
            .filter(|_| access.contains('x') && line.contains('/'))?;
        let [start, end] = [start, end].map(|address| address.trim_start_matches('0'));
        Some(folder.join(format!("map_files/{start}-{end}")))
    });
    Ok([folder.join("exe")].into_iter().chain(mapped).collect())
}

/// A symbol's name without its version.
fn unversioned(symbol: &str) -> &str {
    symbol.split_once("@@").map_or(symbol, |(name, _)| name)
}

/// A symbol's name as it is written in the source, if it is a mangled name of Rust or C++.
fn demangled(symbol: &str) -> Option<String> {
    let symbol = Some(unversioned(symbol)).filter(|symbol| symbol.starts_with('_'))?;
    let rust = rustc_demangle::try_demangle(symbol).map(|rust| format!("{rust:#}"));
    let name = rust
        .ok()
        .or_else(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok());
    // A fragment that the compiler has split off a function demangles with a suffix such as `[clone
    // .cold]`. It is not an entry point.
    name.filter(|name| !name.ends_with(']'))
}

/// Whether the ELF symbol `symbol` is `name`, either as it is or after demangling.
fn symbol_matches(symbol: &str, name: &str) -> bool {
    let is_name = |full: String| {
        full.strip_prefix(name)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
    };
    unversioned(symbol) == name || demangled(symbol).is_some_and(is_name)
}

/// If the user may have meant `symbol` by `name`: how unlikely that is, and what to type instead.
fn near_miss(symbol: &str, name: &str) -> Option<(usize, String)> {
    let last_part = |full: &str| {
        let path = full.split('(').next().unwrap_or(full);
        let last = path.rsplit("::").next().unwrap_or(path);
        last.split('<').next().unwrap_or(last).to_lowercase()
    };
    let full = demangled(symbol).unwrap_or_else(|| unversioned(symbol).into());
    // A compiler names its specialised copy of `f` such as `f.constprop.0`.
    let (own, typed) = (last_part(full.split('.').next()?), last_part(name));
    let distance = strsim::damerau_levenshtein(&own, &typed);
    (distance <= (typed.len() / 4).min(2) && !full.ends_with(".cold")).then_some((distance, full))
}

/// Lists `names` for a message, as far as there is room.
fn listed(names: &[String]) -> String {
    const MOST: usize = 8;
    let shown: Vec<_> = names.iter().take(MOST).map(quoted).collect();
    let rest = names.len().saturating_sub(MOST);
    shown.join(", ")
        + &if rest == 0 {
            String::new()
        } else {
            format!(" and {rest} more")
        }
}

/// Returns the file offset of the function `name`. If the file doesn't define it, adds the names that
/// come close to `near`, and returns `None`.
fn offset_in(elf: &Elf<'_>, name: &str, near: &mut Vec<(usize, String)>) -> Result<Option<u64>> {
    let endian = elf.endian();
    let versions = elf.elf_section_table().versions(endian, elf.data())?;
    let is_current = |index| {
        versions
            .as_ref()
            .is_none_or(|versions| !versions.version_index(endian, index).is_hidden())
    };
    let symbols = elf
        .dynamic_symbols()
        .filter(|symbol| is_current(symbol.index()))
        .chain(elf.symbols());
    let functions = symbols.filter(|symbol| {
        !symbol.is_undefined() && [STT_FUNC, STT_GNU_IFUNC].contains(&symbol.elf_symbol().st_type())
    });
    let functions: Vec<_> = functions
        .filter_map(|symbol| {
            Some((
                symbol.name().ok()?,
                (symbol.address(), symbol.elf_symbol().st_type()),
            ))
        })
        .collect();
    let found: Vec<_> = functions
        .iter()
        .filter(|(symbol, _)| symbol_matches(symbol, name))
        .collect();
    let address = match distinct(found.iter().map(|&&(_, place)| place))[..] {
        [] => {
            near.extend(functions.iter().filter_map(|(symbol, _)| near_miss(symbol, name)));
            return Ok(None);
        }
        [(_, STT_GNU_IFUNC)] => bail!("it only chooses among versions for different CPUs; give the name of one, which nm shows in a file with all its symbols"),
        [(address, _)] if cfg!(target_arch = "arm") && address & 1 != 0 => bail!("it is Thumb code, which the kernel cannot probe; compile it with -marm"),
        [(address, _)] => address,
        ref several => {
            let full = distinct(found.iter().filter_map(|(symbol, _)| demangled(symbol)));
            let linkers = distinct(found.iter().map(|(symbol, _)| unversioned(symbol).to_string()));
            match [full, linkers].iter().find(|names| names.len() >= several.len()) {
                Some(names) => bail!("{} functions have that name; give one of {}", several.len(), listed(names)),
                None => bail!("{} functions have that name, for the linker too; rename one", several.len()),
            }
        }
    };
    let offset = elf.segments().find_map(|segment| {
        let (start, length) = segment.file_range();
        address
            .checked_sub(segment.address())
            .filter(|&within| within < length)?
            .checked_add(start)
    });
    offset
        .context("its address is in no part of the file; rebuild the file")
        .map(Some)
}

/// Finds `name` in the first of `files` that defines it.
pub fn find(name: &str, files: &[PathBuf]) -> Result<Function> {
    let real_path = |path: &Path| {
        fs::canonicalize(path)
            .or_else(|_| fs::read_link(path))
            .unwrap_or(path.into())
    };
    let mut near = Vec::new();
    for (index, path) in files.iter().enumerate() {
        let mut search = || {
            anyhow::ensure!(
                fs::metadata(path)?.is_file(),
                "it is no regular file; give a program or library"
            );
            let file = File::open(path)?;
            let offset = match Elf::parse(&ReadCache::new(&file)) {
                Ok(elf) => offset_in(&elf, name, &mut near)?,
                Err(_) if index != 0 => None,
                Err(_) => bail!("it is no program or library for this machine; for a script, name its interpreter with --object"),
            };
            Ok(offset.map(|offset| Function {
                name: name.into(),
                path: real_path(path),
                file,
                offset,
            }))
        };
        if let Some(function) = search().with_context(|| {
            format!(
                "cannot count {} in {}",
                quoted(name),
                quoted(real_path(path))
            )
        })? {
            return Ok(function);
        }
    }
    let searched = distinct(files.iter().map(|path| quoted(real_path(path)))).join(", ");
    near.sort_by_key(|&(distance, _)| distance);
    let near = distinct(near.into_iter().map(|(_, name)| name));
    anyhow::ensure!(
        near.is_empty(),
        "no function {} in {searched}; the nearest names are {}",
        quoted(name),
        listed(&near)
    );
    bail!("no function {} in {searched}; check with nm that it is not stripped or inlined, or name its file with --object", quoted(name))
}

#[test]
fn a_symbol_matches_its_demangled_name() {
    for (symbol, name, expected) in [
        ("main", "main", true),
        ("main2", "main", false),
        ("read@@GLIBC_2.17", "read", true),
        ("read@GLIBC_2.0", "read", false),
        ("_ZN3app4work17h0123456789abcdefE", "app::work", true),
        ("_ZN3app4workEi", "app::work", true),
        ("_ZN3app4workEi", "app::work(int)", true),
        ("_ZN3app4workEi.cold", "app::work", false),
        ("_ZN3app6workerEi", "app::work", false),
    ] {
        assert_eq!(symbol_matches(symbol, name), expected, "{symbol} as {name}");
    }
}

#[test]
fn a_name_without_its_path_or_with_a_slip_is_near() {
    for (symbol, name, expected) in [
        (
            "_ZN2rb5codec6encode17h0123456789abcdefE",
            "encode",
            Some("rb::codec::encode"),
        ),
        ("_ZN3app6EncodeEi", "lib::encode", Some("app::Encode(int)")),
        ("encode.constprop.0", "encode", Some("encode.constprop.0")),
        ("encode", "encdoe", Some("encode")),
        (
            "_ZN5CodecIiE6encodeEi",
            "encode",
            Some("Codec<int>::encode(int)"),
        ),
        ("encode.cold", "encode", None),
        ("decode", "encode", None),
    ] {
        assert_eq!(
            near_miss(symbol, name).map(|(_, name)| name).as_deref(),
            expected,
            "{symbol}"
        );
    }
}
