// SPDX-License-Identifier: GPL-2.0

//! Go's own table of functions, which its runtime needs and stripping keeps. The layout is that of
//! `pcHeader` in `runtime/symtab.go`, from Go 1.18 on.

use super::code::{Elf, Kind, Symbol};
use object::{Object, ObjectSection};
use std::{ffi::CStr, ops::Range};

pub fn functions<'a>(elf: &Elf<'a>) -> Option<Vec<Symbol<'a>>> {
    let names = [".gopclntab", ".data.rel.ro.gopclntab"];
    let table = names.iter().find_map(|name| elf.section_by_name(name))?;
    let text = elf.section_by_name(".text")?;
    parse(
        table.data().ok()?,
        text.address()..text.address().checked_add(text.size())?,
    )
}

/// Reads the `table` of a file whose code is at the addresses `text`.
pub fn parse(table: &[u8], text: Range<u64>) -> Option<Vec<Symbol<'_>>> {
    const WORD: usize = size_of::<usize>();
    let word = |index: usize| {
        Some(usize::from_ne_bytes(
            *table.get(8 + index * WORD..)?.first_chunk()?,
        ))
    };
    let number = |bytes: &[u8], at: usize| {
        Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
    };
    if !matches!(number(table, 0)?, 0xffff_fff0 | 0xffff_fff1)
        || usize::from(*table.get(7)?) != WORD
    {
        return None;
    }
    let (count, names, functions) = (word(0)?, table.get(word(3)?..)?, table.get(word(7)?..)?);
    // There is a pair for each function, of its start and the place of its record, and then the last one's end.
    let offset_of = |index: usize| Some(number(functions, index.checked_mul(8)?)? as u64);
    let (length, room) = (offset_of(count)?, text.end.checked_sub(text.start)?);
    let start = match word(2)? as u64 {
        // The table may leave its start to the runtime. Go's code must then be all that there is.
        0 if room.checked_sub(length)? < 64 => text.start,
        start if text.contains(&start) && length <= text.end - start => start,
        _ => return None,
    };
    let function = |index: usize| {
        let record = number(functions, index * 8 + 4)?;
        let name = names.get(number(functions, record.checked_add(4)?)?..)?;
        Some(Symbol {
            name: CStr::from_bytes_until_nul(name).ok()?.to_str().ok()?,
            version: None,
            kind: Kind::Function,
            address: start.checked_add(offset_of(index)?)?,
            size: offset_of(index + 1)?.checked_sub(offset_of(index)?)?,
        })
    };
    (0..count).map(function).collect()
}
