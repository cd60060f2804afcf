// SPDX-License-Identifier: GPL-2.0

//! Finding a function by its name.

use super::{
    code::{Code, Elf},
    decode, sites,
};
use anyhow::{bail, ensure, Context, Result};
use object::{
    elf::{STT_FUNC, STT_GNU_IFUNC},
    Object, ObjectSymbol, ReadCache,
};
use pmccount_client::{abi::limits::FUNCTIONS, events::distinct, text::quoted, Function};
use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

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

/// A demangled name without the parts that a C++ compiler has added.
fn as_in_source(full: &str) -> String {
    full.replace("(anonymous namespace)::", "")
        .replace("[abi:cxx11]", "")
}

/// Whether the ELF symbol `symbol` is `name`, either as it is or after demangling.
fn symbol_matches(symbol: &str, name: &str) -> bool {
    let is_name = |full: &str| {
        full.strip_prefix(name)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
    };
    unversioned(symbol) == name
        || demangled(symbol).is_some_and(|full| is_name(&full) || is_name(&as_in_source(&full)))
}

/// If the user may have meant `symbol` by `name`: how unlikely that is, and what to type instead.
fn near_miss(symbol: &str, name: &str) -> Option<(usize, String)> {
    let last_part = |full: &str| {
        let path = full.split('(').next().unwrap_or(full);
        let last = path.rsplit("::").next().unwrap_or(path);
        last.split('<').next().unwrap_or(last).to_lowercase()
    };
    let full = demangled(symbol).unwrap_or_else(|| unversioned(symbol).into());
    // A compiler names its specialised copy of `f` such as `f.constprop.0`, and Go names it `main.f`.
    let (first, last) = (full.split('.').next()?, full.rsplit('.').next()?);
    let first = as_in_source(&demangled(first).unwrap_or(first.into()));
    let typed = last_part(name.rsplit('.').next()?);
    let distance_of = |own: &str| strsim::damerau_levenshtein(&last_part(own), &typed);
    let distance = distance_of(&first).min(distance_of(last));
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

/// Returns the address of the function `name`. If the file doesn't define it, adds the names that
/// come close to `near`, and returns `None`.
fn address_in(elf: &Elf<'_>, name: &str, near: &mut Vec<(usize, String)>) -> Result<Option<u64>> {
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
    Ok(Some(address))
}

/// Finds each of `names` in `files`.
pub fn find_all(names: &[String], files: &[PathBuf]) -> Result<Vec<Function>> {
    let names = distinct(names);
    ensure!(
        names.len() <= FUNCTIONS,
        "{FUNCTIONS} functions can be counted at once; give --function less often"
    );
    names.iter().map(|name| find(name, files)).collect()
}

/// Finds `name` in the first of `files` that defines it.
fn find(name: &str, files: &[PathBuf]) -> Result<Function> {
    let real_path = |path: &Path| {
        fs::canonicalize(path)
            .or_else(|_| fs::read_link(path))
            .unwrap_or(path.into())
    };
    let mut near = Vec::new();
    for (index, path) in files.iter().enumerate() {
        let mut search = || {
            ensure!(
                fs::metadata(path)?.is_file(),
                "it is no regular file; give a program or library"
            );
            let file = File::open(path)?;
            let (sites, is_go) = {
                let cache = ReadCache::new(&file);
                let elf = match Elf::parse(&cache) {
                    Ok(elf) => elf,
                    Err(_) if index != 0 => return Ok(None),
                    Err(_) => bail!("it is no program or library for this machine; for a script, name its interpreter with --object"),
                };
                let Some(address) = address_in(&elf, name, &mut near)? else {
                    return Ok(None);
                };
                let sites = sites::of_function(&Code::of(&elf)?, &decode::NATIVE, address)?;
                (sites, elf.section_by_name(".go.buildinfo").is_some())
            };
            Ok(Some(Function {
                name: name.into(),
                path: real_path(path),
                file,
                sites,
                is_go,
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
    ensure!(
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
        ("_ZN2ns4nameB5cxx11Ev", "ns::name", true),
        ("_ZN12_GLOBAL__N_14anonEv", "anon", true),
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
        ("_ZL4copyii.isra.0", "copy", Some("_ZL4copyii.isra.0")),
        ("main.(*T).Add", "main.T.Add", Some("main.(*T).Add")),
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
