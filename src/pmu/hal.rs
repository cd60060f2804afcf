// SPDX-License-Identifier: GPL-2.0

//! What the rest of the module needs from an architecture's PMU.

use super::carry::{Reading, Width, USUAL_WRAP_NS};
use crate::{
    abi::{
        encoding::{Encoding, Named},
        refusal::Refusal,
        register::{Decoded, RegisterName},
    },
    os::{
        cpu::Local,
        interrupt::Handler,
        perf::{LocalEvent, PerfEvent},
    },
};
use core::fmt::Display;
use kernel::{cpu::CpuId, sync::Arc};

/// A set of counters, with a bit for each one's number.
pub(crate) type CounterSet = u64;

/// The counters that can count only one event each, such as Intel's fixed counters.
pub(crate) const DEDICATED: CounterSet = u64::MAX << 31;

/// One CPU's PMU. Its methods that take a `Local` are for the CPU that it was discovered on.
///
/// Counters have the numbers that perf's driver gives them. The safe methods accept any number: a
/// counter that the CPU lacks reads as zero and ignores writes. Only the two reads that a context
/// switch uses leave that check to their caller.
#[allow(unsafe_code)]
pub(crate) trait Hal: Selectors + Copy + Display + Send + Sync + 'static {
    /// The counters' width, if it is the same for every counter of every CPU.
    const WIDTH: Option<Width>;
    /// Whether pmccount's own overflow interrupt is an NMI.
    const RAW_NMI: bool;
    /// Whether perf's overflow interrupt may be an NMI.
    const PERF_NMI: bool;
    /// Whether every NMI raises its CPU's [`crate::pmu::carry::NmiFlag`], in both modes.
    const FLAGS_NMIS: bool;

    /// Whether reading a counter that the CPU lacks is an exception that the kernel can't recover
    /// from.
    const ABSENT_COUNTERS_TRAP: bool;

    /// What [`Self::read_by_table`] needs to find a counter.
    type Table: Copy;

    /// The saved values of the registers that all the counters share.
    type Globals: Copy + Send;

    /// Describes this CPU's PMU. It writes no register.
    fn discover(local: &Local) -> Result<Self, Refusal>;

    /// The counter that raw mode has to use for a slot of the pool. Arm has this rule so that a
    /// switch can name each register in its instruction. On x86 any counter can serve any slot.
    fn counter_of(slot: usize) -> Option<u32>;

    /// The number by which the two unchecked reads know `counter`.
    fn read_number(counter: u32) -> u32;

    /// Reads a counter by its [`Self::read_number`], in as few instructions as possible if that is
    /// a constant.
    ///
    /// # Safety
    ///
    /// [`Self::can_read`] has returned true for `counter` on this CPU.
    unsafe fn read_unchecked(local: &Local, counter: u32) -> Reading;

    /// Reads a counter whose number is known only at run time.
    ///
    /// # Safety
    ///
    /// [`Self::can_read`] has returned true on this CPU, either for `counter`, or for any counter
    /// if `counter` is the [`Self::perf_counter`] of an event of this CPU or of an empty cell.
    unsafe fn read_by_table(local: &Local, table: Self::Table, counter: u32) -> Reading;

    /// The table that [`Self::read_by_table`] needs.
    fn table() -> Self::Table;

    /// Whether reading `counter` on this CPU is sure not to crash.
    fn can_read(&self, local: &Local, counter: u32) -> bool;

    /// Reads a counter.
    fn read(&self, local: &Local, counter: u32) -> Reading;

    /// Reads the counter that perf has given `event`.
    fn read_event(&self, local: &Local, event: LocalEvent<'_>) -> Reading;

    /// The number by which to read the counter that `event` is on. perf can move it to another.
    fn perf_counter(event: &PerfEvent) -> u32;

    /// Whether `event` is on an ordinary counter, whose register holds an unscaled count.
    fn is_plain(&self, event: &PerfEvent) -> bool;

    /// An event that counts the same as `event`, if it would leave more counters for other tools.
    fn perf_synonym(&self, _event: Encoding) -> Option<Encoding> {
        None
    }

    /// Refuses `event`, which perf has made for `asked`, if it would count something else.
    fn audit_perf_event(&self, _event: &PerfEvent, _asked: Encoding) -> Result<(), Refusal> {
        Ok(())
    }

    /// The initcall by which perf's driver takes this PMU for good, if it does.
    fn driver_initcall(&self) -> Option<&'static str> {
        None
    }

    /// Whether raw mode's claim can keep perf off this PMU.
    fn can_be_reserved(&self) -> bool {
        true
    }

    /// What perf has put in the selector of `event`'s counter.
    fn perf_selector(event: &PerfEvent) -> u64;

    /// The bits of `config1` with which perf gives an event all of its counter's width.
    fn perf_config1(&self) -> u64 {
        0
    }

    /// How many bits of its counter perf uses for `event`.
    fn event_width(&self, event: &PerfEvent) -> Width {
        self.width(event.index())
    }

    /// The width of `counter` in raw mode.
    fn width(&self, counter: u32) -> Width;

    /// The least time in which `counter` could count 2^32 events.
    fn shortest_wrap_ns(&self, _counter: u32) -> u64 {
        USUAL_WRAP_NS
    }

    /// The longest overflow period that `counter` can be given.
    fn longest_period(&self, counter: u32) -> u64;

    /// Whether an overflow's interrupt can come after an earlier interrupt has dealt with it.
    fn interrupts_late(&self) -> bool;

    /// Refuses `event`, naming `cpu`, if neither mode could count it. perf accepts some such events,
    /// and then counts zero or something else.
    fn validate(&self, event: Encoding, cpu: u32) -> Result<(), Refusal>;

    /// The selector with which raw mode counts `event`, or a refusal that names `cpu`.
    fn selector(&self, event: Encoding, cpu: u32) -> Result<u64, Refusal>;

    /// The counters on which raw mode may count `event`.
    fn counters_for(&self, event: Encoding) -> CounterSet;

    /// Checks that the registers work and that no counter runs, and saves the global ones.
    fn take(&self, local: &Local) -> Result<Self::Globals, Refusal>;

    /// Sets the global registers for counting, whatever they held.
    fn prepare(&self, local: &Local);

    /// Undoes [`Self::take`] and [`Self::prepare`].
    fn give_back(&self, local: &Local, found: Self::Globals);

    /// Stops a counter, clears its overflow, and sets its selector and its value.
    fn load(&self, local: &Local, counter: u32, selector: u64, value: Reading);

    /// Starts a counter that has been loaded.
    fn enable(&self, local: &Local, counter: u32, interrupt: bool);

    /// Keeps the overflows of `counters` from interrupting.
    /// On x86 this masks the interrupt for all counters, so shared mode must not use it there.
    fn mask_interrupts(&self, local: &Local, counters: CounterSet);

    /// Undoes [`Self::mask_interrupts`].
    fn unmask_interrupts(&self, local: &Local, counters: CounterSet);

    /// Sets the value of a frozen counter.
    fn write(&self, local: &Local, counter: u32, value: Reading);

    /// Stops `counters`, and tells which of them were running.
    fn freeze(&self, local: &Local, counters: CounterSet) -> CounterSet;

    /// Starts `counters` again after [`Self::freeze`].
    fn thaw(&self, local: &Local, counters: CounterSet);

    /// Whether the PMU has an overflow flag for each counter.
    fn has_overflow_flags(&self) -> bool;

    /// The counters whose overflow flag is set, if the PMU has such flags.
    fn overflowed(&self, local: &Local) -> Option<CounterSet>;

    /// Clears the flags of `counters`, and lets the next interrupt through.
    fn acknowledge(&self, local: &Local, counters: CounterSet);

    /// Checks that `counter` is running with `selector`, or names the register that says otherwise.
    fn verify(&self, local: &Local, counter: u32, selector: u64) -> Result<(), RegisterName>;

    /// The name of a counter's value register.
    fn name_of(&self, counter: u32) -> RegisterName;

    /// Passes each register to `show`.
    fn decode(&self, local: &Local, show: &mut dyn FnMut(Decoded));
}

/// Reading and changing what a running counter counts, for the proof that it does count.
pub(crate) trait Selectors {
    /// Whether the other methods can reach the selector of `counter`. perf knows some counters that
    /// pmccount does not.
    fn has_selector(&self, local: &Local, counter: u32) -> bool;

    /// The contents of a counter's selector.
    fn read_selector(&self, local: &Local, counter: u32) -> u64;

    /// Replaces the contents of a counter's selector, without stopping the counter.
    fn write_selector(&self, local: &Local, counter: u32, selector: u64);

    /// Whether `counter` with `selector` counts an event that any loop causes: cycles, instructions
    /// or branches.
    fn counts_any_loop(&self, counter: u32, selector: u64) -> bool;

    /// `selector` changed so that it counts the kernel too, or `None` if it does so already.
    fn widened_to_kernel(&self, selector: u64) -> Option<u64>;

    /// `selector` changed so that `counter` counts `event` at both privilege levels, if it can.
    fn switched_to(&self, counter: u32, selector: u64, event: Named) -> Option<u64>;
}

/// The right to program the PMU, with its overflow interrupts. Dropping it gives both up.
pub(crate) trait Claim<H: Handler>: Send + Sync + Sized {
    /// Claims the PMU, unless perf has it, and sends its interrupts to `handler`.
    fn new(handler: Arc<H>) -> Result<Self, Refusal>;

    /// Requests the interrupt of the online `cpu`.
    fn attach(&self, _: CpuId) -> Result<(), Refusal> {
        Ok(())
    }

    /// Turns on this CPU's interrupt, and tells whether it has one.
    fn enable(&self, _: &Local) -> bool {
        true
    }

    /// Undoes [`Self::enable`].
    fn disable(&self, _: &Local) {}

    /// Undoes [`Self::attach`].
    fn detach(&self, _: CpuId) {}
}
