// SPDX-License-Identifier: GPL-2.0

//! What one counter of one CPU counts, in the terms of `perf_event_attr`.

use core::fmt::{self, Display, Formatter};

/// One of perf's generic hardware events. The value is its `perf_hw_id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Named {
    Cycles = 0,
    Instructions = 1,
    CacheReferences = 2,
    CacheMisses = 3,
    Branches = 4,
    BranchMisses = 5,
    BusCycles = 6,
    StalledFrontend = 7,
    StalledBackend = 8,
    RefCycles = 9,
}

/// The number of generic hardware events.
pub const NAMED: usize = 10;

/// Every accepted name of a generic event. The canonical names come first, in the order of
/// `perf_hw_id`, so that an event's value is the index of its canonical name.
pub const NAMES: [(&str, Named); NAMED + 4] = [
    ("cycles", Named::Cycles),
    ("instructions", Named::Instructions),
    ("cache-references", Named::CacheReferences),
    ("cache-misses", Named::CacheMisses),
    ("branches", Named::Branches),
    ("branch-misses", Named::BranchMisses),
    ("bus-cycles", Named::BusCycles),
    ("stalled-cycles-frontend", Named::StalledFrontend),
    ("stalled-cycles-backend", Named::StalledBackend),
    ("ref-cycles", Named::RefCycles),
    ("cpu-cycles", Named::Cycles),
    ("branch-instructions", Named::Branches),
    ("idle-cycles-frontend", Named::StalledFrontend),
    ("idle-cycles-backend", Named::StalledBackend),
];

/// The names of each cache, in the order of `perf_hw_cache_id`. The first name is canonical.
pub(super) const CACHES: [&[&str]; 7] = [
    &["L1-dcache", "l1-d", "l1d", "L1-data"],
    &["L1-icache", "l1-i", "l1i", "L1-instruction"],
    &["LLC", "L2"],
    &["dTLB", "d-tlb", "Data-TLB"],
    &["iTLB", "i-tlb", "Instruction-TLB"],
    &["branch", "branches", "bpu", "btb", "bpc"],
    &["node"],
];

/// The names of each operation, in the order of `perf_hw_cache_op_id`. A canonical name has the
/// first for misses, and the second for accesses.
pub(super) const OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &[
        "prefetch",
        "prefetches",
        "speculative-read",
        "speculative-load",
    ],
];

/// The names of each result, in the order of `perf_hw_cache_op_result_id`.
pub(super) const RESULTS: [&[&str]; 2] =
    [&["refs", "reference", "ops", "access"], &["misses", "miss"]];

/// One of perf's generic cache events, such as `L1-dcache-load-misses`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cache {
    cache: u8,
    operation: u8,
    is_miss: bool,
}

impl Cache {
    /// The event with these indices in [`CACHES`] and [`OPERATIONS`], if perf has a name for it.
    /// Nothing stores to an instruction cache, and the iTLB and the branch predictor only load.
    pub(super) fn new(cache: usize, operation: usize, is_miss: bool) -> Option<Self> {
        let exists = !matches!((cache, operation), (1, 1) | (4 | 5, 1..));
        exists.then_some(Self {
            cache: cache as u8,
            operation: operation as u8,
            is_miss,
        })
    }

    /// Every cache event, in perf's order.
    #[allow(dead_code)] // Only the `pmccount` command lists events.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..CACHES.len() * 6).filter_map(|at| Self::new(at / 6, at % 6 / 2, at % 2 != 0))
    }

    /// The event that counts all the accesses of which this one may count only the misses.
    #[allow(dead_code)] // Only the `pmccount` command works out ratios.
    pub fn accesses(self) -> Self {
        Self {
            is_miss: false,
            ..self
        }
    }

    /// The event's `config` in a `perf_event_attr` of type `PERF_TYPE_HW_CACHE`.
    pub fn config(self) -> u32 {
        u32::from_le_bytes([self.cache, self.operation, self.is_miss.into(), 0])
    }
}

/// The CPU's own code for an event, and the value of any extra register that the event uses.
///
/// Both are stored as bytes so that they need no alignment, which keeps refusals small.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawCode {
    config: [u8; 8],
    config1: [u8; 8],
}

impl RawCode {
    /// The code, with its bits placed as in the event select register.
    pub fn config(self) -> u64 {
        u64::from_ne_bytes(self.config)
    }

    /// perf's `config1`, such as the value of Intel's off-core response register.
    pub fn config1(self) -> u64 {
        u64::from_ne_bytes(self.config1)
    }
}

/// Which hardware event is counted: a generic one, or one given by the CPU's own code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Named(Named),
    Cache(Cache),
    Raw(RawCode),
}

impl Kind {
    /// The raw event with this code and no extra register.
    pub fn raw(config: u64) -> Self {
        Self::raw_with(config, 0)
    }

    /// The raw event with this code, and this value in its extra register.
    pub fn raw_with(config: u64, config1: u64) -> Self {
        Self::Raw(RawCode {
            config: config.to_ne_bytes(),
            config1: config1.to_ne_bytes(),
        })
    }

    /// perf's `config1`, which is zero for all but some raw events.
    pub fn config1(self) -> u64 {
        match self {
            Self::Raw(code) => code.config1(),
            _ => 0,
        }
    }
}

impl Display for Kind {
    /// Prints a name, or for an event with an extra register the terms that go between slashes.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Named(named) => f.write_str(NAMES[named as usize].0),
            Self::Cache(event) => {
                let cache = CACHES[usize::from(event.cache)][0];
                let operation = OPERATIONS[usize::from(event.operation)];
                match event.is_miss {
                    true => write!(f, "{cache}-{}-misses", operation[0]),
                    false => write!(f, "{cache}-{}", operation[1]),
                }
            }
            Self::Raw(code) if code.config1() == 0 => write!(f, "r{:x}", code.config()),
            Self::Raw(code) => {
                write!(
                    f,
                    "config={:#x},config1={:#x}",
                    code.config(),
                    code.config1()
                )
            }
        }
    }
}

/// The privilege levels at which an event is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privilege {
    Both,
    User,
    Kernel,
}

impl Privilege {
    /// Whether user code is counted.
    pub fn in_user(self) -> bool {
        self != Self::Kernel
    }

    /// Whether kernel code is counted.
    pub fn in_kernel(self) -> bool {
        self != Self::User
    }

    /// perf's modifier for these levels, which is empty for both.
    pub fn letter(self) -> &'static str {
        match self {
            Self::Both => "",
            Self::User => "u",
            Self::Kernel => "k",
        }
    }
}

/// What one counter counts: a hardware event, at one or both privilege levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    pub kind: Kind,
    pub privilege: Privilege,
}

impl Encoding {
    /// Cycles at both privilege levels, which every PMU can count.
    pub const CYCLES: Self = Self {
        kind: Kind::Named(Named::Cycles),
        privilege: Privilege::Both,
    };
}

impl Display for Encoding {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match (self.kind, self.privilege.letter()) {
            (kind, letter) if kind.config1() != 0 => write!(f, "cpu/{kind}/{letter}"),
            (kind, "") => kind.fmt(f),
            (kind, letter) => write!(f, "{kind}:{letter}"),
        }
    }
}
