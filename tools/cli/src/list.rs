// SPDX-License-Identifier: GPL-2.0

//! `pmccount list`, which shows the events that this machine can count.

use crate::{cli::List, host::Host, output::say};
use anyhow::Result;
use pmccount_client::{
    abi::{
        code::Code,
        encoding::{Cache, Encoding, Kind, Named, Privilege, NAMED, NAMES},
        event::Event,
        terms::TERMS,
    },
    events::{distinct, only, Alias, Catalogue, Software, SOFTWARE_NAMES},
    process::Ending,
    text::{escape, quoted},
    Cause, Counting, Meter, Module, Refused, Request,
};
use std::{
    collections::BTreeMap,
    io::{self, Write},
};

/// The terms of `cpu/.../` that make up a raw code.
const BASIC_TERMS: [&str; 6] = ["event", "umask", "edge", "inv", "cmask", "config"];

/// One event of the listing.
struct Entry {
    /// The event's names. For an alias, they are followed by the event as the module spells it.
    heading: String,
    /// The description, which for an alias can differ between kinds of core.
    lines: Vec<String>,
}

impl Entry {
    /// Whether the entry contains `word`, in any letter case.
    fn mentions(&self, word: &str) -> bool {
        let word = word.trim().to_lowercase();
        let mut texts = self.lines.iter().chain([&self.heading]);
        texts.any(|text| text.to_lowercase().contains(&word))
    }

    fn print(&self) -> io::Result<()> {
        let lines = self.lines.iter().map(|line| format!("\n      {line}"));
        writeln!(
            io::stdout(),
            "  {}{}",
            self.heading,
            lines.collect::<String>()
        )
    }
}

fn describe_hardware(named: Named) -> &'static str {
    match named {
        Named::Cycles => "Clock cycles of the core, whose frequency can vary",
        Named::Instructions => "Instructions that were completed",
        Named::CacheReferences => "Cache accesses; which cache that is depends on the CPU",
        Named::CacheMisses => "Those of the cache-references that missed",
        Named::Branches => "Branch instructions that were completed",
        Named::BranchMisses => "Branches that were mispredicted",
        Named::BusCycles => "Cycles of the bus clock",
        Named::StalledFrontend => "Cycles in which no instruction was ready to be issued",
        Named::StalledBackend => "Cycles in which the execution units could take no instruction",
        Named::RefCycles => "Cycles at a constant reference frequency, while the core is running",
    }
}

fn describe_cache(event: Cache) -> String {
    const CACHES: [&str; 7] = [
        "the level 1 data cache",
        "the level 1 instruction cache",
        "the last-level cache",
        "the data TLB",
        "the instruction TLB",
        "the branch predictor",
        "the local NUMA node's memory",
    ];
    let [cache, operation, result, _] = event.config().to_le_bytes().map(usize::from);
    let operation = ["Reads", "Writes", "Prefetches"][operation];
    format!(
        "{operation} that {} {}",
        ["went to", "missed"][result],
        CACHES[cache]
    )
}

/// Returns perf's generic events: the hardware events, and then the cache events.
fn generic_events() -> impl Iterator<Item = (Kind, Entry)> {
    let hardware = NAMES[..NAMED].iter().map(|&(_, named)| {
        let spellings = NAMES.iter().filter(|known| known.1 == named);
        let heading = spellings
            .map(|known| known.0)
            .collect::<Vec<_>>()
            .join(" OR ");
        (Kind::Named(named), heading, describe_hardware(named).into())
    });
    let caches = Cache::all().map(|event| {
        let kind = Kind::Cache(event);
        (kind, kind.to_string(), describe_cache(event))
    });
    hardware.chain(caches).map(|(kind, heading, line)| {
        let lines = vec![line];
        (kind, Entry { heading, lines })
    })
}

fn software_events() -> impl Iterator<Item = Entry> {
    SOFTWARE_NAMES.into_iter().map(|(names, event)| {
        let line = match event {
            Software::Clock => "The time on a CPU",
            Software::Faults => "Page faults",
            Software::MinorFaults => "Page faults that needed no input",
            Software::MajorFaults => "Page faults that waited for input",
            Software::Switches => "Context switches",
            Software::Migrations => "Moves to another CPU",
            Software::Duration => "The nanoseconds from the start to the end",
            Software::UserTime => "The nanoseconds in user mode",
            Software::SystemTime => "The nanoseconds in the kernel",
            Software::Nothing => "Nothing",
        };
        Entry {
            heading: names.join(" OR "),
            lines: vec![line.into()],
        }
    })
}

/// Returns an entry for each alias of the core PMUs, sorted by name.
fn aliases(catalogue: &Catalogue) -> Vec<Entry> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for pmu in catalogue.pmus.called("cpu") {
        for alias in catalogue.aliases(pmu) {
            let described = by_name.entry(&alias.name).or_default();
            described.extend((!alias.description.is_empty()).then_some(alias));
        }
    }
    let is_generic = |name: &str| NAMES.iter().any(|known| known.0 == name);
    by_name.retain(|name, _| !is_generic(name));
    let entry = |(name, described): (&String, Vec<&Alias>)| {
        let is_one_text = distinct(described.iter().map(|alias| &alias.description)).len() == 1;
        let lines = described.iter().map(|alias| match is_one_text {
            true => escape(alias.description.as_bytes()),
            false => format!("{}: {}", alias.pmu, escape(alias.description.as_bytes())),
        });
        let mut lines = distinct(lines);
        let heading = match catalogue.resolve(name) {
            Ok(event) => format!("{name} = {event}"),
            Err(why) => {
                lines.push(format!("Not for pmccount: {why}"));
                name.clone()
            }
        };
        Entry { heading, lines }
    };
    by_name.into_iter().map(entry).collect()
}

/// Prints how to give an event by its code, with the range of each term.
fn print_terms(catalogue: &Catalogue) -> io::Result<()> {
    let ranges = |terms: &mut dyn Iterator<Item = (&str, u64)>| {
        let range = |(name, bits): (_, u64)| {
            format!("{name}=0..{:#x}", u64::MAX >> bits.count_zeros().min(63))
        };
        terms.map(range).collect::<Vec<_>>().join(",")
    };
    let basic = TERMS.iter().filter(|term| BASIC_TERMS.contains(&term.0));
    let mut output = io::stdout();
    writeln!(
        output,
        "  rNNN, a raw code in hexadecimal\n  cpu/{}/",
        ranges(&mut basic.map(|&(name, _, bits)| (name, bits)))
    )?;
    catalogue.pmus.cores.iter().try_for_each(|pmu| {
        let terms = pmu.terms.iter().filter(|term| term.field <= 1);
        let ranges = ranges(&mut terms.map(|term| (&*term.name, term.bits)));
        writeln!(output, "  {}/{ranges}/", pmu.name)
    })
}

/// Prints the PMU, and the kinds of core if there are several.
fn print_machine(module: &Module) -> Result<()> {
    let mut output = io::stdout();
    if module.is_unprivileged() {
        writeln!(
            output,
            "Without root, events are counted in user mode alone."
        )?;
    } else {
        let status = module.status()?;
        let pmu = status
            .lines()
            .find_map(|line| line.strip_prefix("cpu0 pmu "));
        writeln!(output, "PMU: {}", pmu.unwrap_or("unknown"))?;
    }
    let kinds = module.kinds()?;
    for kind in kinds.iter().filter(|_| kinds.len() > 1) {
        writeln!(
            output,
            "Kind of core: {}, on CPUs {}",
            kind.name, kind.cpu_list
        )?;
    }
    Ok(writeln!(output, "\nEvents:")?)
}

#[derive(Clone, Copy, PartialEq)]
enum Support {
    Counted,
    NeedsSharedMode,
    Missing,
}

/// Takes a counter for `event` on every CPU.
fn try_out(module: &Module, event: Event) -> Result<Counting> {
    Meter::new(module, Request::new(vec![event.into()]))?.start()
}

/// Finds out whether `event` can be counted, by having the module try it.
fn support(module: &Module, event: Event) -> Result<Support> {
    let Err(error) = try_out(module, event) else {
        return Ok(Support::Counted);
    };
    match Cause::of(&error) {
        _ if Refused::code_of(&error) == Some(Code::NeedsSharedMode) => {
            Ok(Support::NeedsSharedMode)
        }
        Some(Cause::Unsupported | Cause::NotCounting) => Ok(Support::Missing),
        // This means only that no counter is free, so the event exists.
        Some(Cause::NoRoom | Cause::Busy) => Ok(Support::Counted),
        _ => Err(error),
    }
}

/// Runs the subcommand.
pub fn run(options: &List, host: Host) -> Result<Ending> {
    let module = (host.connect)()?;
    let (catalogue, mut output) = ((host.catalogue)(), io::stdout());
    let word = options.word.as_deref().unwrap_or_default();
    if word.is_empty() {
        // This reads `status`, which interrupts every CPU, so it comes before anything is counted.
        print_machine(&module)?;
    }
    // This keeps the PMU claimed, so the module needn't claim it again for each event below.
    let privilege = if module.is_unprivileged() {
        Privilege::User
    } else {
        Privilege::Both
    };
    let held = try_out(&module, only(privilege, Event::CYCLES));
    let mut generic = Vec::new();
    for (kind, entry) in generic_events().filter(|(_, entry)| entry.mentions(word)) {
        let support = support(&module, Event::everywhere(Encoding { kind, privilege }))?;
        if support == Support::Counted {
            entry.print()?;
        }
        generic.push((kind, support));
    }
    let has_filter = support(&module, only(Privilege::User, Event::CYCLES))? != Support::Missing;
    drop(held);

    if word.is_empty() {
        print_terms(&catalogue)?;
        let advice = match has_filter {
            true => "Add :u for user mode alone, or :k for kernel mode.",
            false => "This CPU cannot tell user from kernel mode, so :u and :k are refused.",
        };
        writeln!(output, "\n{advice}")?;
    }
    for (wanted, title) in [
        (Support::NeedsSharedMode, "Only in shared mode"),
        (Support::Missing, "Not on this machine"),
    ] {
        let kinds = generic.iter().filter(|(_, support)| *support == wanted);
        let names: Vec<_> = kinds.map(|(kind, _)| kind.to_string()).collect();
        if !names.is_empty() {
            writeln!(output, "{title}: {}.", names.join(", "))?;
        }
    }

    let software: Vec<_> = software_events()
        .filter(|entry| entry.mentions(word))
        .collect();
    if word.is_empty() {
        writeln!(output, "\nSoftware events, which need no counter:")?;
    }
    software.iter().try_for_each(Entry::print)?;

    let mut aliases = aliases(&catalogue);
    aliases.retain(|entry| entry.mentions(word));
    if word.is_empty() && !aliases.is_empty() {
        writeln!(
            output,
            "\nThis CPU's own events, each with the module's name for it:"
        )?;
    }
    aliases.iter().try_for_each(Entry::print)?;
    if let Err(why) = catalogue.vendor() {
        writeln!(output, "Vendors' names are left out, because {why}.")?;
    }
    if generic.is_empty() && software.is_empty() && aliases.is_empty() {
        say(format_args!(
            "no event's name or description contains {}",
            quoted(word)
        ));
        return Ok(Ending::FAILURE);
    }
    Ok(Ending::SUCCESS)
}
