// SPDX-License-Identifier: GPL-2.0

//! What differs between Intel's kinds of core: the events that are not architectural, and the
//! extra registers that some events need.
//!
//! The encodings, the counters that each event may use and the registers' valid bits are real, as
//! Linux lists them in `arch/x86/events/intel/core.c` and `tools/perf/pmu-events`. The rates are
//! made up, and differ so that a count shows which event was counted.

use super::counter::Event;

/// MSR_OFFCORE_RSP_0 and 1, MSR_PEBS_LD_LAT_THRESHOLD and MSR_PEBS_FRONTEND.
pub const EXTRA_REGISTERS: [u32; 4] = [0x1a6, 0x1a7, 0x3f6, 0x3f7];

/// A value for each of [`EXTRA_REGISTERS`].
pub type Extra<T> = [T; EXTRA_REGISTERS.len()];

/// How often an event occurs for each instruction.
#[derive(Clone, Copy)]
enum Rate {
    Times(u64),
    /// Once for each bit that is set in the extra register with this index.
    BitsOf(usize),
}

const UOPS_ISSUED: Rate = Rate::Times(4);
const TIED_TO_ONE_COUNTER: Rate = Rate::Times(5);
const LOADS: Rate = Rate::Times(6);
const L3_MISSES: Rate = Rate::Times(7);
const HITS_ON_MODIFIED_LINES: Rate = Rate::Times(11);

const ANY_COUNTER: u8 = 0xff;
const FIRST_FOUR: u8 = 0x0f;

/// One kind of core.
pub struct Core {
    /// Each event's unit mask and code, the mask of general counters that count it, and its rate.
    events: &'static [(u64, u8, Rate)],
    /// The valid bits of each extra register that this kind of core has.
    pub extra_bits: Extra<Option<u64>>,
}

impl Core {
    /// What a general counter counts when its selector holds `code`.
    pub fn event(&self, code: u64, counter: usize, extra: &Extra<u64>) -> Option<Event> {
        let &(_, counters, rate) = self.events.iter().find(|event| event.0 == code)?;
        let times = match rate {
            Rate::Times(times) => times,
            Rate::BitsOf(register) => extra[register].count_ones().into(),
        };
        (counters & (1 << counter) != 0).then_some(Event::PerInstruction(times))
    }
}

pub const SKYLAKE: Core = Core {
    events: &[
        (0x010e, ANY_COUNTER, UOPS_ISSUED),
        (0x01c0, 1 << 1, TIED_TO_ONE_COUNTER),
        (0x81d0, ANY_COUNTER, LOADS),
        (0x20d1, ANY_COUNTER, L3_MISSES),
        (0x01b7, ANY_COUNTER, Rate::BitsOf(0)),
        (0x01bb, ANY_COUNTER, Rate::BitsOf(1)),
    ],
    extra_bits: [
        Some(0x3f_ffff_8fff),
        Some(0x3f_ffff_8fff),
        Some(0xffff),
        Some(0x7f_ff17),
    ],
};

/// The core of Sapphire Rapids, and the big core of Alder Lake.
pub const GOLDEN_COVE: Core = Core {
    events: &[
        (0x01ae, ANY_COUNTER, UOPS_ISSUED),
        (0x01ce, 1 << 0, TIED_TO_ONE_COUNTER),
        (0x81d0, FIRST_FOUR, LOADS),
        (0x20d1, FIRST_FOUR, L3_MISSES),
        (0x012a, FIRST_FOUR, Rate::BitsOf(0)),
        (0x012b, FIRST_FOUR, Rate::BitsOf(1)),
    ],
    extra_bits: [
        Some(0x3f_ffff_ffff),
        Some(0x3f_ffff_ffff),
        Some(0xffff),
        Some(0x7f_ff1f),
    ],
};

/// The small core of Alder Lake.
pub const GRACEMONT: Core = Core {
    events: &[
        (0x000e, ANY_COUNTER, UOPS_ISSUED),
        (0x81d0, ANY_COUNTER, LOADS),
        (0x20d1, ANY_COUNTER, HITS_ON_MODIFIED_LINES),
        (0x01b7, ANY_COUNTER, Rate::BitsOf(0)),
        (0x02b7, ANY_COUNTER, Rate::BitsOf(1)),
    ],
    extra_bits: [
        Some(0x8003_f03f_ffff_ffff),
        Some(0x0003_f03f_ffff_ffff),
        Some(0xffff),
        None,
    ],
};
