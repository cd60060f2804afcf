// SPDX-License-Identifier: GPL-2.0

//! A program or a library, with the symbols of its own tables, of its debug file and of Go's table.

use super::{
    code::{Elf, Kind, Symbol},
    go,
    names::split_version,
};
use anyhow::{ensure, Result};
use flate2::CrcReader;
use object::{
    elf::{STT_FUNC, STT_GNU_IFUNC},
    Object, ObjectSymbol, ReadCache,
};
use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// Where distributions install debug files.
const DEBUG_ROOT: &str = "/usr/lib/debug";

fn symbol_of<'a>(
    symbol: &object::read::elf::ElfSymbol<'a, '_, super::code::Header, &'a ReadCache<&'a File>>,
) -> Symbol<'a> {
    let (name, version) = split_version(symbol.name().unwrap_or_default());
    Symbol {
        name,
        version,
        kind: match symbol.elf_symbol().st_type() {
            _ if symbol.is_undefined() => Kind::Import,
            STT_FUNC => Kind::Function,
            STT_GNU_IFUNC => Kind::Chooser,
            _ => Kind::Other,
        },
        address: symbol.address(),
        size: symbol.size(),
    }
}

/// The symbols that the dynamic linker sees.
pub fn dynamic_symbols<'a>(elf: &Elf<'a>) -> Result<Vec<Symbol<'a>>> {
    let versions = elf.elf_section_table().versions(elf.endian(), elf.data())?;
    let version_of = |index| {
        let index = versions.as_ref()?.version_index(elf.endian(), index);
        let name = versions.as_ref()?.version(index.index()).ok()??.name();
        Some((std::str::from_utf8(name).ok()?, !index.is_hidden()))
    };
    let symbols = elf.dynamic_symbols();
    Ok(symbols
        .map(|symbol| Symbol {
            version: version_of(symbol.index()),
            ..symbol_of(&symbol)
        })
        .collect())
}

/// Those of `elf`, and those that stripping has moved to its `debug` file.
pub fn all_symbols<'a>(elf: &Elf<'a>, debug: Option<&Elf<'a>>) -> Result<Vec<Symbol<'a>>> {
    let mut symbols = dynamic_symbols(elf)?;
    let exported = symbols.len();
    for file in [elf].into_iter().chain(debug) {
        symbols.extend(file.symbols().map(|symbol| symbol_of(&symbol)));
    }
    if symbols.len() == exported {
        symbols.extend(go::functions(elf).unwrap_or_default());
    }
    Ok(symbols)
}

/// Opens `path`, unless it is something that could block or never end.
pub fn open(path: &Path) -> Result<File> {
    ensure!(
        fs::metadata(path)?.is_file(),
        "it is no regular file; give a program or library"
    );
    Ok(File::open(path)?)
}

/// Finds the debug file of `elf`, which is at `path`, where gdb would. Another build's would put breakpoints in
/// the wrong places, so it must have the same build ID, or else the checksum that the link gives.
pub fn debug_file(elf: &Elf<'_>, path: &Path) -> Option<File> {
    let (id, link) = (elf.build_id().ok()?, elf.gnu_debuglink().ok()?);
    let mut candidates = Vec::<PathBuf>::new();
    if let Some([first, rest @ ..]) = id {
        let rest: String = rest
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<Vec<_>>()
            .concat();
        candidates.push(format!("{DEBUG_ROOT}/.build-id/{first:02x}/{rest}.debug").into());
    }
    if let (Some((name, _)), Some(folder)) = (link, path.parent()) {
        let mirror = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").unwrap_or(folder));
        let folders = [folder.into(), folder.join(".debug"), mirror];
        candidates.extend(folders.map(|folder: PathBuf| folder.join(OsStr::from_bytes(name))));
    }
    let is_its_own = |file: &File| match id {
        Some(_) => Elf::parse(&ReadCache::new(file)).is_ok_and(|debug| debug.build_id() == Ok(id)),
        None => {
            let mut reader = CrcReader::new(file);
            io::copy(&mut reader, &mut io::sink()).is_ok()
                && link.is_some_and(|(_, sum)| sum == reader.crc().sum())
        }
    };
    let mut others = candidates.iter().filter(|&candidate| candidate != path);
    others.find_map(|path| open(path).ok().filter(is_its_own))
}
