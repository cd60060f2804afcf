// SPDX-License-Identifier: GPL-2.0

//! Finds the copies of a function that a command or a process will call.

use super::{
    binary,
    code::{Code, Elf, Kind, Symbol},
    decode,
    files::{files_of_process, files_of_program},
    inlined,
    names::{self, Wanted},
    programs, sites,
};
use anyhow::{bail, ensure, Context, Result};
use object::{Object, ReadCache};
use pmccount_client::{
    abi::{limits::FUNCTIONS, site::Site},
    events::distinct,
    process::Launch,
    text::quoted,
    FindFunctions, Function, Place, Stamp,
};
use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

/// Where functions are looked for.
pub enum Scope {
    /// In this file alone.
    File(PathBuf),
    /// In the files that the running process with this PID has mapped.
    Process(u32),
    /// In the programs of the job's command, and their libraries.
    Command,
}

/// A program, and then its libraries in the order in which the dynamic linker searches them.
#[derive(PartialEq)]
struct Image {
    files: Vec<(PathBuf, Option<Stamp>)>,
    is_wrapper: bool,
}

/// Looks functions up before each run, since a script may have rebuilt the program. While no file has changed,
/// it gives the last answer again.
pub struct Finder {
    names: Vec<String>,
    scope: Scope,
    last: Option<(Vec<Image>, Arc<[Function]>)>,
}

/// Lists `names` for a message, as far as there is room.
fn listed(names: &[String]) -> String {
    const MOST: usize = 8;
    let shown: Vec<_> = names.iter().take(MOST).map(quoted).collect();
    match names.len().saturating_sub(MOST) {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// The file that `path` leads to. A link in `/proc` may lead to one that has been deleted.
fn real_path(path: &Path) -> PathBuf {
    fs::canonicalize(path)
        .or_else(|_| fs::read_link(path))
        .unwrap_or(path.into())
}

/// The search for one function.
struct Search<'a> {
    wanted: Wanted<'a>,
    /// The version of it that the program imports.
    imported: Option<String>,
    function: Function,
    /// Whether it is of C++ or Rust, in which one name is one function everywhere.
    is_mangled: bool,
    /// The names that come close, each after its distance.
    near: Vec<(usize, String)>,
}

impl Search<'_> {
    /// Those of `symbols` that are the function, in the version that the program will be given.
    fn copies<'s>(&self, symbols: &[Symbol<'s>]) -> Vec<Symbol<'s>> {
        let is_version = |symbol: &Symbol<'_>| match (
            symbol.version,
            self.wanted.version.or(self.imported.as_deref()),
        ) {
            (Some((own, _)), Some(wanted)) => own == wanted,
            (Some((_, is_default)), None) => is_default,
            (None, _) => true,
        };
        let is_code = |symbol: &Symbol<'_>| matches!(symbol.kind, Kind::Function | Kind::Chooser);
        let is_copy = |symbol: &Symbol<'_>| {
            is_code(symbol) && is_version(symbol) && self.wanted.matches(symbol.name)
        };
        symbols.iter().copied().filter(is_copy).collect()
    }

    /// Whether the file at `path` lets other files call the function. If it imports it, this notes the version.
    fn is_exported_by(&mut self, path: &Path) -> Result<bool> {
        let file = binary::open(path)?;
        let cache = ReadCache::new(&file);
        let symbols = binary::dynamic_symbols(&Elf::parse(&cache)?)?;
        let import = symbols
            .iter()
            .find(|symbol| symbol.kind == Kind::Import && self.wanted.matches(symbol.name));
        if let (None, Some((version, _))) =
            (&self.imported, import.and_then(|symbol| symbol.version))
        {
            self.imported = Some(version.into());
        }
        Ok(!self.copies(&symbols).is_empty())
    }

    /// The sites of all of `copies`, with the entries last.
    fn sites_of(code: &Code<'_>, copies: &[Symbol<'_>]) -> Result<Vec<Site>> {
        let overloads = distinct(copies.iter().filter_map(|copy| names::overload(copy.name)));
        ensure!(
            overloads.len() <= 1,
            "{} functions have that name; give one of {}",
            overloads.len(),
            listed(&overloads)
        );
        let mut found = BTreeSet::new();
        for (address, kind) in distinct(copies.iter().map(|copy| (copy.address, copy.kind))) {
            ensure!(
                !cfg!(target_arch = "arm") || address & 1 == 0,
                "it is Thumb code, which the kernel cannot probe; compile it with -marm"
            );
            found.extend(match kind {
                Kind::Chooser => sites::of_choices(code, &decode::NATIVE, address)?,
                _ => sites::of_function(code, &decode::NATIVE, address)?,
            });
        }
        Ok(found.into_iter().collect())
    }

    /// Adds the copies in the file at `path`, and returns whether it has any.
    fn try_to_add(&mut self, path: &Path, is_program: bool) -> Result<bool> {
        let (file, real) = (binary::open(path)?, real_path(path));
        let stamp = Stamp::of(&file.metadata()?);
        if self
            .function
            .places
            .iter()
            .any(|place| place.stamp == stamp)
        {
            return Ok(true);
        }
        let cache = ReadCache::new(&file);
        let Ok(elf) = Elf::parse(&cache) else {
            return Ok(false);
        };
        let debug_file = binary::debug_file(&elf, &real);
        let debug_cache = debug_file.as_ref().map(ReadCache::new);
        let debug = debug_cache
            .as_ref()
            .and_then(|cache| Elf::parse(cache).ok());
        let symbols = binary::all_symbols(&elf, debug.as_ref())?;
        let copies = self.copies(&symbols);
        let is_inlined = || {
            inlined::has_copies(debug.as_ref().unwrap_or(&elf), &self.wanted)
                .context("cannot read its DWARF")
        };
        if copies.is_empty() {
            if self.function.places.is_empty() {
                let functions = symbols
                    .iter()
                    .filter(|symbol| symbol.kind == Kind::Function);
                self.near.extend(
                    functions.filter_map(|symbol| names::near_miss(symbol.name, self.wanted.name)),
                );
            }
            // A library's header may have given the program the function to inline.
            self.function.is_inlined |= is_program && is_inlined()?;
            return Ok(false);
        }
        let mut code = Code::of(&elf, &symbols)?;
        code.is_go = elf.section_by_name(".go.buildinfo").is_some();
        let sites = Self::sites_of(&code, &copies)?;
        self.function.is_inlined |=
            copies.iter().any(|copy| names::is_remainder(copy.name)) || is_inlined()?;
        self.is_mangled |= copies
            .iter()
            .any(|copy| copy.name.starts_with("_Z") || copy.name.starts_with("_R"));
        self.function.is_go |= code.is_go;
        self.function.places.push(Place {
            path: real,
            file: file.try_clone()?,
            stamp,
            sites,
        });
        Ok(true)
    }

    fn add(&mut self, path: &Path, is_program: bool) -> Result<bool> {
        let name = self.function.name.clone();
        let context = || {
            format!(
                "cannot count {} in {}",
                quoted(&name),
                quoted(real_path(path))
            )
        };
        self.try_to_add(path, is_program).with_context(context)
    }

    /// Adds what the function is to the program of `image`: its own copy, or else that of the first library which
    /// exports it, and also the copies that libraries keep to themselves. Unless the order `is_known`, every
    /// exported one is added.
    fn add_image(&mut self, image: &Image, is_known: bool) -> Result<()> {
        let mut paths = image.files.iter().map(|(path, _)| path);
        let Some(program) = paths.next() else {
            return Ok(());
        };
        self.imported = None;
        _ = self.is_exported_by(program);
        let (mut is_bound, mut others) = (self.add(program, true)?, Vec::new());
        for library in paths {
            if !self.is_exported_by(library).unwrap_or(false) {
                others.push(library);
            } else if !(is_bound && is_known) {
                is_bound |= self.add(library, false)?;
            }
        }
        // In C, a library's private function of the same name is another function.
        if !is_bound || self.is_mangled {
            for library in others {
                self.add(library, false)?;
            }
        }
        Ok(())
    }

    /// The error for a function that is in none of `images`.
    fn not_found(mut self, images: &[Image]) -> anyhow::Error {
        let files = images.iter().flat_map(|image| &image.files);
        let searched = distinct(files.map(|(path, _)| quoted(real_path(path)))).join(", ");
        let name = quoted(&self.function.name);
        self.near.sort_by_key(|&(distance, _)| distance);
        let near = distinct(self.near.into_iter().map(|(_, name)| name));
        let guess = match &near[..] {
            [] => String::new(),
            near => format!("; the nearest names are {}", listed(near)),
        };
        anyhow::anyhow!(
            "no function {name} in {searched}; if it is stripped, install its debug file; if it is inlined \
             everywhere, mark a region; otherwise name its file with --object{guess}"
        )
    }
}

impl Finder {
    /// A finder of the functions called `names`, if there are any.
    pub fn boxed(names: &[String], scope: Scope) -> Result<Option<Box<dyn FindFunctions>>> {
        let names = distinct(names.iter().cloned());
        ensure!(
            names.len() <= FUNCTIONS,
            "{FUNCTIONS} functions can be counted at once; give --function less often"
        );
        if names.is_empty() {
            return Ok(None);
        }
        Ok(Some(Box::new(Self {
            names,
            scope,
            last: None,
        })))
    }

    fn images(&self, launch: &Launch) -> Result<Vec<Image>> {
        let image = |paths: Vec<PathBuf>, is_wrapper| {
            let with_stamp = |path: PathBuf| {
                let stamp = fs::metadata(&path).ok().map(|file| Stamp::of(&file));
                (path, stamp)
            };
            let files = paths.into_iter().map(with_stamp).collect();
            Image { files, is_wrapper }
        };
        Ok(match &self.scope {
            Scope::File(path) => {
                let is_elf =
                    binary::open(path).map(|file| Elf::parse(&ReadCache::new(&file)).is_ok());
                if !is_elf
                    .with_context(|| format!("cannot count a function in {}", quoted(path)))?
                {
                    bail!("{} is no program or library for this machine; for a script, name its interpreter", quoted(path));
                }
                vec![image(vec![path.clone()], false)]
            }
            &Scope::Process(pid) => vec![image(files_of_process(pid)?, false)],
            Scope::Command => {
                launch.find(
                    launch
                        .words
                        .first()
                        .context("give a command, or --object")?,
                )?;
                let programs = programs::of(launch).into_iter();
                programs
                    .map(|program| image(files_of_program(&program), program.is_wrapper))
                    .collect()
            }
        })
    }

    fn find_one(&self, name: &str, images: &[Image]) -> Result<Function> {
        let mut search = Search {
            wanted: Wanted::new(name),
            imported: None,
            is_mangled: false,
            function: Function {
                name: name.into(),
                ..Function::default()
            },
            near: Vec::new(),
        };
        for is_wrapper in [false, true] {
            for image in images.iter().filter(|image| image.is_wrapper == is_wrapper) {
                search.add_image(image, !matches!(self.scope, Scope::Process(_)))?;
            }
            if !search.function.places.is_empty() {
                return Ok(search.function);
            }
        }
        Err(search.not_found(images))
    }
}

impl FindFunctions for Finder {
    fn find(&mut self, launch: &Launch) -> Result<Arc<[Function]>> {
        let images = self.images(launch)?;
        if let Some((_, functions)) = self.last.as_ref().filter(|(known, _)| *known == images) {
            return Ok(functions.clone());
        }
        let found = self.names.iter().map(|name| self.find_one(name, &images));
        let functions: Arc<[Function]> = found.collect::<Result<_>>()?;
        self.last = Some((images, functions.clone()));
        Ok(functions)
    }
}
