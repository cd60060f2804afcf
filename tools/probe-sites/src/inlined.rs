// SPDX-License-Identifier: GPL-2.0

//! Finds out from DWARF whether a function's code has been copied into its callers, where no probe sees it.

use super::{
    code::Elf,
    names::{last_identifier, Wanted},
};
use gimli::{
    AttributeValue, DebugInfoOffset, Dwarf, DwarfSections, EndianSlice, NativeEndian, Unit,
};
use object::{CompressedData, CompressionFormat, Object, ObjectSection};
use std::{borrow::Cow, collections::HashSet, io::Read};

type Reader<'a> = EndianSlice<'a, NativeEndian>;

/// How many references are followed from a copy to the entry that has its function's name.
const MOST_HOPS: usize = 4;

struct Info<'a> {
    dwarf: Dwarf<Reader<'a>>,
    /// In the order of their offsets.
    units: Vec<Unit<Reader<'a>>>,
}

fn referent(unit: &Unit<Reader<'_>>, value: AttributeValue<Reader<'_>>) -> Option<DebugInfoOffset> {
    match value {
        AttributeValue::UnitRef(offset) => offset.to_debug_info_offset(&unit.header),
        AttributeValue::DebugInfoRef(offset) => Some(offset),
        _ => None,
    }
}

impl Info<'_> {
    /// Whether the entry at `offset` is of the `wanted` function, whose last identifier is `identifier`.
    fn is_of(
        &self,
        mut offset: DebugInfoOffset,
        wanted: &Wanted<'_>,
        identifier: &str,
    ) -> Option<bool> {
        for _ in 0..MOST_HOPS {
            let after = self.units.partition_point(|unit| {
                unit.header.offset().as_debug_info_offset() <= Some(offset)
            });
            let unit = self.units.get(after.checked_sub(1)?)?;
            let entry = unit.entry(offset.to_unit_offset(&unit.header)?).ok()?;
            let value = |name| entry.attr_value(name).ok().flatten();
            let text = |name| {
                self.dwarf
                    .attr_string(unit, value(name)?)
                    .ok()?
                    .to_string()
                    .ok()
            };
            if let Some(symbol) = text(gimli::DW_AT_linkage_name) {
                return Some(wanted.matches(symbol));
            }
            // The C library's headers wrap some functions in artificial ones of the same name.
            if let Some(name) = text(gimli::DW_AT_name) {
                let is_named = wanted.matches(name) || last_identifier(name) == identifier;
                return Some(is_named && value(gimli::DW_AT_artificial).is_none());
            }
            offset = referent(
                unit,
                value(gimli::DW_AT_abstract_origin).or(value(gimli::DW_AT_specification))?,
            )?;
        }
        None
    }

    /// The origin of each inlined copy in `unit`, with the function that the copy is in.
    fn copies_in(unit: &Unit<Reader<'_>>) -> gimli::Result<HashSet<[DebugInfoOffset; 2]>> {
        let (mut entries, mut depth, mut copies) = (unit.entries(), 0, HashSet::new());
        // The functions that the present entry is inside, each with its depth.
        let mut outer = Vec::<(isize, DebugInfoOffset)>::new();
        while let Some((step, entry)) = entries.next_dfs()? {
            depth += step;
            outer.retain(|&(own, _)| own < depth);
            if entry.tag() == gimli::DW_TAG_subprogram {
                outer.extend(
                    entry
                        .offset()
                        .to_debug_info_offset(&unit.header)
                        .map(|offset| (depth, offset)),
                );
            } else if entry.tag() == gimli::DW_TAG_inlined_subroutine {
                let origin = entry.attr_value(gimli::DW_AT_abstract_origin)?;
                if let (Some(origin), Some(&(_, caller))) = (
                    origin.and_then(|origin| referent(unit, origin)),
                    outer.last(),
                ) {
                    copies.insert([origin, caller]);
                }
            }
        }
        Ok(copies)
    }
}

/// A section's bytes. `object` would do this, but with a decoder that needs a newer Rust than Debian's.
fn unpacked(section: CompressedData<'_>) -> anyhow::Result<Cow<'_, [u8]>> {
    let decoder: Box<dyn Read> = match section.format {
        CompressionFormat::None => return Ok(section.data.into()),
        CompressionFormat::Zlib => Box::new(flate2::read::ZlibDecoder::new(section.data)),
        _ => Box::new(ruzstd::StreamingDecoder::new(section.data)?),
    };
    let mut bytes = Vec::new();
    decoder
        .take(section.uncompressed_size)
        .read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

/// Whether the DWARF of `elf`, if it has any, shows the `wanted` function inlined in another.
pub fn has_copies(elf: &Elf<'_>, wanted: &Wanted<'_>) -> anyhow::Result<bool> {
    let sections = DwarfSections::load(|id| match elf.section_by_name(id.name()) {
        Some(section) if !id.name().starts_with(".debug_loc") => {
            unpacked(section.compressed_data()?)
        }
        _ => Ok(Cow::default()),
    })?;
    let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, NativeEndian));
    let (mut headers, mut units) = (dwarf.units(), Vec::new());
    while let Some(header) = headers.next()? {
        units.push(dwarf.unit(header)?);
    }
    let (info, identifier) = (Info { dwarf, units }, last_identifier(wanted.name));
    let is_wanted = |offset| info.is_of(offset, wanted, &identifier) == Some(true);
    for unit in &info.units {
        // A recursion that is inlined in itself is inside the probes.
        if Info::copies_in(unit)?
            .into_iter()
            .any(|[origin, caller]| is_wanted(origin) && !is_wanted(caller))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
