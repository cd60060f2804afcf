// SPDX-License-Identifier: GPL-2.0

//! Chooses the instructions to probe for one function. `abi/site.rs` says what each role means.
//!
//! A breakpoint in data, or in the middle of an instruction, would change the program. So whatever
//! does not decode consistently is refused.

use super::{
    code::Code,
    decode::{Address, Decoder, Exclusive, Flow, Instruction},
};
use anyhow::{ensure, Context, Result};
use pmccount_client::abi::{
    limits,
    site::{Role, Site},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

/// Tail calls are followed into at most this many functions, and until there are this many sites.
const MOST_FUNCTIONS: usize = 32;
const ENOUGH_SITES: usize = limits::SITES / limits::FUNCTIONS;

const MAY_HAVE_DATA: &str = "so it may have data among its code, where a breakpoint would do harm; mark a region around its calls instead";

/// The instructions of one function or cold part, by address.
type Body = BTreeMap<u64, Instruction>;

struct Reader<'a> {
    code: &'a Code<'a>,
    decoder: &'a Decoder,
}

impl Reader<'_> {
    /// Decodes the function that has `address`.
    ///
    /// If its length is known, that is all of it: an exception's handler and the cases of a switch can
    /// be found in no other way. Otherwise it is what can be reached from `address`.
    fn body(&self, address: u64) -> Result<Body> {
        let extent = self.code.extent_of(address);
        let (mut body, mut literals) = (Body::new(), Vec::<Range<u64>>::new());
        let mut pending = vec![extent.as_ref().map_or(address, |extent| extent.start)];
        while let Some(at) = pending.pop() {
            let is_inside = match &extent {
                Some(extent) => extent.contains(&at),
                None => at == address || !self.leads_elsewhere(at),
            };
            if !is_inside || body.contains_key(&at) {
                continue;
            }
            // Only Arm has data here, in words of four bytes.
            if self.code.is_data(at) || literals.iter().any(|literal| literal.contains(&at)) {
                pending.extend(extent.is_some().then_some(at + 4));
                continue;
            }
            let (_, bytes) = self
                .code
                .at(at)
                .context("its address is in no part of the file; rebuild the file")?;
            let instruction = (self.decoder.decode)(bytes, at)
                .with_context(|| format!("there is no instruction at {at:#x}, {MAY_HAVE_DATA}"))?;
            let is_among_code = |target: u64| match &extent {
                Some(extent) => extent.start < target && target < extent.end,
                None => self.code.at(target).is_some(),
            };
            ensure!(
                !instruction.points_to.is_some_and(is_among_code)
                    || !self.code.is_data_from.is_empty(),
                "it takes an address at {at:#x} and the file is stripped, {MAY_HAVE_DATA}"
            );
            if let (Flow::Jump(target), None) = (instruction.flow, &extent) {
                pending.push(target);
            }
            let goes_on =
                extent.is_some() || instruction.flow == Flow::Next || instruction.is_conditional;
            pending.extend(goes_on.then_some(at + instruction.length));
            literals.extend(instruction.literal.clone());
            body.insert(at, instruction);
        }
        body.retain(|at, _| !literals.iter().any(|literal| literal.contains(at)));
        self.check_jumps(&body, address)?;
        classify(&mut body, extent.is_some());
        Ok(body)
    }

    /// Whether `address` is in some function or stub that the file knows of.
    fn leads_elsewhere(&self, address: u64) -> bool {
        self.code.lengths.contains_key(&address)
            || self.code.extent_of(address).is_some()
            || self.is_stub(address)
    }

    fn is_stub(&self, address: u64) -> bool {
        self.code.stubs.iter().any(|stubs| stubs.contains(&address))
    }

    /// Checks that `entry` is an instruction of `body`, and that no jump lands inside one.
    fn check_jumps(&self, body: &Body, entry: u64) -> Result<()> {
        ensure!(
            body.contains_key(&entry),
            "there is no instruction at {entry:#x}, {MAY_HAVE_DATA}"
        );
        for instruction in body.values() {
            let Flow::Jump(target) = instruction.flow else {
                continue;
            };
            // A weak function that is missing has the address 0.
            ensure!(
                target == 0 || self.code.at(target).is_some(),
                "it jumps to {target:#x}, where there is no code, {MAY_HAVE_DATA}"
            );
            // Some x86 code jumps over a `lock` prefix, and a locked instruction is never probed.
            let splits = |(at, other): (&u64, &Instruction)| {
                target < at + other.length && !other.is_unprobeable
            };
            ensure!(
                !body.range(..target).next_back().is_some_and(splits),
                "it jumps into the middle of an instruction at {target:#x}, {MAY_HAVE_DATA}"
            );
        }
        Ok(())
    }
}

/// Adds what follows from each instruction's neighbours. Unless the body `is_whole`, the cases of a
/// switch have not been decoded, so a call cannot be followed past its jump.
fn classify(body: &mut Body, is_whole: bool) {
    let (mut last_sum, mut is_exclusive) = (None, false);
    for instruction in body.values_mut() {
        instruction.flow = match instruction.flow {
            Flow::Indirect(register) if is_whole && register.is_some() && register == last_sum => {
                Flow::Table
            }
            Flow::Table if !is_whole => Flow::Indirect(None),
            flow => flow,
        };
        last_sum = instruction.sum;
        instruction.is_unprobeable |= is_exclusive || instruction.exclusive.is_some();
        is_exclusive = match instruction.exclusive {
            Some(end) => end == Exclusive::Load,
            None => is_exclusive && (instruction.flow == Flow::Next || instruction.is_conditional),
        };
    }
}

/// The search for one function's sites.
struct Search<'a> {
    reader: Reader<'a>,
    entry: u64,
    /// Every instruction that a call is followed through.
    followed: Body,
    functions: usize,
    /// These have addresses in place of offsets.
    sites: BTreeSet<Site>,
}

impl Search<'_> {
    fn add(&mut self, role: Role, address: u64, popped: u8) -> Result<()> {
        ensure!(
            self.followed.get(&address).is_some_and(|instruction| !instruction.is_unprobeable),
            "the kernel cannot safely probe its instruction at {address:#x}; mark a region around its calls instead"
        );
        self.sites.insert(Site {
            role,
            offset: address,
            popped,
        });
        Ok(())
    }

    /// Adds the exits of the function that has `address`, and of its cold parts.
    fn follow(&mut self, address: u64) -> Result<()> {
        let mut body = self.reader.body(address)?;
        let cold_parts = self
            .reader
            .code
            .cold_parts
            .iter()
            .filter(|part| part.1 == address);
        for &(part, _) in cold_parts {
            body.extend(self.reader.body(part)?);
        }
        // Each turn would trap twice, which can make the program a thousand times slower.
        let loops_to_start = |instruction: &Instruction| {
            instruction.flow == Flow::Jump(address)
                && (instruction.is_conditional || !self.reader.code.is_go)
        };
        ensure!(
            !(self.reader.code.is_entry(address) && body.values().any(loops_to_start)),
            "it has a loop that starts at its first instruction, where a probe would trap at every turn; compile it \
             with -fpatchable-function-entry=1, or mark a region around its calls instead"
        );
        self.followed.extend(body.clone());
        self.functions += 1;
        for (&at, instruction) in &body {
            let role = match instruction.flow {
                Flow::Return(popped) => {
                    self.add(Role::Return, at, popped)?;
                    continue;
                }
                Flow::Indirect(_) => Role::Escape,
                Flow::Jump(target) if !self.try_to_follow(target) => Role::Escape,
                Flow::Jump(target) if self.reader.code.is_entry(target) => Role::Jump,
                _ => continue,
            };
            self.add(role, at, 0)?;
            if instruction.is_conditional && self.reader.decoder.fires_if_untaken {
                self.add(Role::Onward, at + instruction.length, 0)?;
            }
        }
        Ok(())
    }

    /// Follows calls through a jump to `target` if that is safe and not too dear, and returns whether it is.
    fn try_to_follow(&mut self, target: u64) -> bool {
        let is_landing = target != self.entry && self.reader.code.is_entry(target);
        if self.followed.contains_key(&target) {
            return !is_landing || self.add(Role::Landing, target, 0).is_ok();
        }
        let is_within_known = self
            .followed
            .range(..target)
            .next_back()
            .is_some_and(|(at, other)| target < at + other.length);
        if is_within_known
            || self.reader.is_stub(target)
            || self.functions >= MOST_FUNCTIONS
            || self.sites.len() >= ENOUGH_SITES
        {
            return is_within_known;
        }
        let before = (self.followed.clone(), self.sites.clone());
        // Even if the jump skips the function's entry, a probe there must tell its own calls from ours.
        let code = self.reader.code;
        let start = code.extent_of(target).map_or(target, |extent| extent.start);
        let is_followed = self.follow(target).is_ok()
            && (!code.is_entry(start) || self.add(Role::Landing, start, 0).is_ok());
        if !is_followed {
            (self.followed, self.sites) = before;
        }
        is_followed
    }
}

/// The sites of the function at the address `entry`, with the entry last so that no call can begin
/// before its exits are probed.
pub fn of_function(code: &Code<'_>, decoder: &Decoder, entry: u64) -> Result<Vec<Site>> {
    let mut search = Search {
        reader: Reader { code, decoder },
        entry,
        followed: Body::new(),
        functions: 0,
        sites: BTreeSet::new(),
    };
    search.follow(entry)?;
    search.add(Role::Entry, entry, 0)?;
    let in_file = |site: Site| {
        Some(Site {
            offset: code.at(site.offset)?.0,
            ..site
        })
    };
    Ok(search.sites.into_iter().filter_map(in_file).collect())
}

/// The sites of every function that the chooser at `address` can return. A process calls only the one that it
/// has been given, so one that can't be probed is left out: if that is the one, there are no calls at all.
pub fn of_choices(code: &Code<'_>, decoder: &Decoder, address: u64) -> Result<Vec<Site>> {
    let (mut choices, mut pages) = (BTreeSet::new(), Vec::new());
    for instruction in (Reader { code, decoder }).body(address)?.values() {
        match instruction.makes {
            Some(Address::Whole(address)) => _ = choices.insert(address),
            Some(Address::Page(register, page)) => pages.push((register, page)),
            Some(Address::Offset(register, offset)) => {
                let own = pages.iter().filter(|page| page.0 == register);
                choices.extend(own.map(|page| page.1.wrapping_add(offset)));
            }
            None => {}
        }
    }
    let functions = choices.into_iter().filter(|&choice| code.is_entry(choice));
    let sites: Vec<_> = functions
        .flat_map(|choice| of_function(code, decoder, choice))
        .flatten()
        .collect();
    ensure!(
        !sites.is_empty(),
        "it only chooses among versions for different CPUs, and none of those can be found and probed; give the \
         name of one, which its debug file has"
    );
    Ok(sites)
}

#[cfg(test)]
mod tests;
