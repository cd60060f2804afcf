// SPDX-License-Identifier: GPL-2.0

//! A file's machine code, and what its symbols and unwinding tables say about it.

use super::names::is_cold;
use anyhow::{Context, Result};
use gimli::{BaseAddresses, CieOrFde, EhFrame, NativeEndian, UnwindSection};
use object::{
    elf::PF_X,
    read::elf::{ElfFile, ProgramHeader},
    Endianness, Object, ObjectSection, ReadCache,
};
use std::{collections::BTreeMap, fs::File, ops::Range};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Function,
    /// A function that the dynamic linker calls once, and that returns the version for this CPU.
    Chooser,
    /// A function or some data that another file defines.
    Import,
    Other,
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a str,
    /// Its version, and whether that is the default one.
    pub version: Option<(&'a str, bool)>,
    pub kind: Kind,
    pub address: u64,
    pub size: u64,
}

#[cfg(target_pointer_width = "32")]
pub type Header = object::elf::FileHeader32<Endianness>;
#[cfg(target_pointer_width = "64")]
pub type Header = object::elf::FileHeader64<Endianness>;
pub type Elf<'a> = ElfFile<'a, Header, &'a ReadCache<&'a File>>;

/// An executable part of a file.
pub struct Segment<'a> {
    pub address: u64,
    pub offset: u64,
    pub bytes: &'a [u8],
}

#[derive(Default)]
pub struct Code<'a> {
    pub segments: Vec<Segment<'a>>,
    /// The length of the function that starts at each address, or 0 where nothing gives one.
    pub lengths: BTreeMap<u64, u64>,
    /// The start of each part that a compiler has split off a function, and the start of that function.
    pub cold_parts: Vec<(u64, u64)>,
    /// From Arm's mapping symbols: whether what starts at each address is data. A stripped file has none.
    pub is_data_from: BTreeMap<u64, bool>,
    /// The procedure linkage tables, whose stubs jump to other files.
    pub stubs: Vec<Range<u64>>,
    /// Whether it is Go's, where a function that has grown its stack jumps back to its entry.
    pub is_go: bool,
}

/// The start and the length of each function that has an entry in `.eh_frame`, which stripping keeps.
fn unwound_functions(elf: &Elf<'_>) -> Option<Vec<(u64, u64)>> {
    let section = elf.section_by_name(".eh_frame")?;
    let table = EhFrame::new(section.data().ok()?, NativeEndian);
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let (mut entries, mut functions) = (table.entries(&bases), Vec::new());
    while let Some(entry) = entries.next().ok()? {
        if let CieOrFde::Fde(entry) = entry {
            let entry = entry.parse(EhFrame::cie_from_offset).ok()?;
            functions.push((entry.initial_address(), entry.len()));
        }
    }
    Some(functions)
}

impl<'a> Code<'a> {
    pub fn of(elf: &Elf<'a>, symbols: &[Symbol<'_>]) -> Result<Self> {
        let (endian, mut code) = (elf.endian(), Self::default());
        let is_code = |header: &&<Header as object::read::elf::FileHeader>::ProgramHeader| {
            header.p_type(endian) == object::elf::PT_LOAD && header.p_flags(endian).contains(PF_X)
        };
        for header in elf.elf_program_headers().iter().filter(is_code) {
            code.segments.push(Segment {
                address: Into::into(header.p_vaddr(endian)),
                offset: header.file_range(endian).0,
                bytes: header
                    .data(endian, elf.data())
                    .ok()
                    .context("the file is cut short; rebuild it")?,
            });
        }
        code.lengths
            .extend(unwound_functions(elf).unwrap_or_default());
        let mut starts = Vec::new();
        for &Symbol {
            name,
            kind,
            address,
            size,
            ..
        } in symbols
        {
            if matches!(kind, Kind::Function | Kind::Chooser) {
                let length = code.lengths.entry(address).or_default();
                *length = size.max(*length);
                starts.push((name, address));
            } else if let Some(kind @ ("$a" | "$t" | "$x" | "$d")) = name.split('.').next() {
                code.is_data_from.insert(address, kind == "$d");
            }
        }
        // Static functions can share a name, and each then gets the cold parts of all. That only adds
        // probes which its calls never reach.
        starts.sort_unstable();
        for &(name, part) in &starts {
            if let Some((whole, _)) = name.rsplit_once(".cold").filter(|_| is_cold(name)) {
                let from = &starts[starts.partition_point(|other| other.0 < whole)..];
                let wholes = from.iter().take_while(|other| other.0 == whole);
                code.cold_parts.extend(wholes.map(|other| (part, other.1)));
            }
        }
        let is_stubs = |name: &str| name.starts_with(".plt") || name == ".iplt";
        let stubs = elf
            .sections()
            .filter(|section| section.name().is_ok_and(is_stubs));
        code.stubs
            .extend(stubs.map(|section| {
                section.address()..section.address().saturating_add(section.size())
            }));
        Ok(code)
    }

    /// The position of `address` in the file, and the bytes from there to the end of its segment.
    pub fn at(&self, address: u64) -> Option<(u64, &'a [u8])> {
        self.segments.iter().find_map(|segment| {
            let within = address.checked_sub(segment.address)?;
            let bytes = segment.bytes.get(usize::try_from(within).ok()?..)?;
            (!bytes.is_empty()).then_some((segment.offset + within, bytes))
        })
    }

    /// The addresses of the function that has `address`, if its length is known.
    pub fn extent_of(&self, address: u64) -> Option<Range<u64>> {
        let (&start, &length) = self.lengths.range(..=address).next_back()?;
        Some(start..start.saturating_add(length)).filter(|extent| extent.contains(&address))
    }

    pub fn is_data(&self, address: u64) -> bool {
        let last = self.is_data_from.range(..=address).next_back();
        last.is_some_and(|(_, &is_data)| is_data)
    }

    /// Whether `address` is where a function is called.
    pub fn is_entry(&self, address: u64) -> bool {
        self.lengths.contains_key(&address) && self.cold_parts.iter().all(|part| part.0 != address)
    }
}
