// SPDX-License-Identifier: GPL-2.0

//! The reasons for which the module refuses a load or a command.
//!
//! Each has a stable code and an errno for programs, and a sentence that gives people the cause and
//! the remedy.

use super::{
    code::{Code, Errno},
    core_name::CoreName,
    encoding::Encoding,
    limits,
    mode::Mode,
    name::Name,
    register::RegisterName,
    text::{Decimal, Excerpt},
};
use core::fmt::{self, Display, Formatter};

/// Why a load or a command failed.
///
/// An [`Excerpt`] quotes the word at fault, and an `i32` is an error that the kernel returned. In
/// the groups about events and the PMU, a `u32` is the number of a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code)] // Some causes arise on one architecture only.
pub enum Refusal {
    // The text of a command or parameter
    LongCommand,
    SeveralLines,
    UnknownCommand(Excerpt),
    UnknownOption(Excerpt),
    UnknownMode(Excerpt),
    ExtraWord(Excerpt),
    Repeated(Excerpt),
    BadPid(Excerpt),
    BadPeriod,
    BadMaxThreads,
    UnknownEvent(Excerpt),
    UnknownModifier(Excerpt),
    UnknownTerm(Excerpt),
    BadTermValue(Excerpt),
    BadPart(CoreName),
    TooManyEvents,
    NotForAll,
    BadTrace(Excerpt),
    BadFile(Excerpt),
    BadProbe,
    /// The `&str` is the command that takes `on` or `off`.
    BadSwitch(&'static str, Excerpt),
    // Targets
    NoProcess(u32),
    Exited(u32),
    AlreadyCounted(u32),
    NoTarget(Name),
    NoFile(Name),
    Evicted,
    TooManyTargets,
    TooManyThreads(u32),
    /// Appears only inside `Flaw::ThreadMissed`.
    TooManyExits,
    OtherMode(Mode),
    /// An unprivileged user has met targets that are in raw mode.
    RawModeInUse,
    OtherPeriod(u64),
    CountersDisturbed,
    AllCounted,
    // The switch log, and counted functions
    LogInUse(u32),
    LogOwned,
    LogNotFree,
    NoProgram(Excerpt, i32),
    CannotProbe(i32),
    StaleProbes,
    TooManySites,
    NeedsSysAdmin,
    // Events
    Unsupported(Encoding, u32),
    ReservedBits(Encoding, u32),
    NoFilter(Encoding, u32),
    NeverCounts(Encoding, u32),
    CountersTaken(Encoding, u32),
    PoolFull(Encoding),
    TooManyUserEvents,
    LastCounter,
    NoSpareCounter(u32),
    NeedsPerf(Encoding),
    NeedsConfig1(Encoding),
    Ambiguous(Encoding),
    UnknownKind(CoreName),
    PerfRefused(Encoding, u32, i32),
    // The PMU
    PmuAbsent(u32),
    PmuFaults(u32),
    PmuKeepsNoValue(u32),
    DeadCounter(RegisterName, u32),
    TooManyKinds(u32),
    PmuRunning(u32),
    PmuWithoutInterrupt(u32),
    HeldByPerf,
    HeldByDriver(&'static str),
    ReservationIneffective,
    LentToGuests,
    OpenToUserMode,
    NoPerfDriver(u32),
    /// The `&str` is the initcall of the driver, which covers other CPUs.
    PartialPerfDriver(u32, &'static str),
    // Permissions, and the kernel's facilities
    NotPermitted,
    /// The `&str` is what an unprivileged user has asked for.
    NeedsRoot(&'static str),
    /// What such a user has too many of, and the limit.
    UserLimit(&'static str, u32),
    /// What takes too much of such a user's memory, and the limit in MiB.
    UserMemory(&'static str, u32),
    NoMemory,
    NoTracepoint(&'static str),
    Kernel(&'static str, i32),
}

impl Refusal {
    /// The stable code by which a program recognizes this refusal.
    pub fn code(&self) -> Code {
        use Refusal::*;
        match self {
            UnknownCommand(_) => Code::UnknownCommand,
            LongCommand | SeveralLines | UnknownOption(_) | UnknownMode(_) | ExtraWord(_)
            | Repeated(_) | BadPid(_) | BadPeriod | BadMaxThreads | BadTrace(_) | BadProbe
            | BadFile(_) | BadSwitch(..) => Code::BadSyntax,
            UnknownEvent(_) | UnknownModifier(_) | UnknownTerm(_) | BadTermValue(_)
            | BadPart(_) | UnknownKind(_) => Code::BadEvent,
            TooManyEvents => Code::TooManyEvents,
            NotForAll => Code::NeedsProcess,
            Unsupported(..) | ReservedBits(..) | NoFilter(..) | PerfRefused(..)
            | NeedsConfig1(_) => Code::UnsupportedEvent,
            Ambiguous(_) => Code::AmbiguousEvent,
            NeedsPerf(_) => Code::NeedsSharedMode,
            PmuWithoutInterrupt(_) => Code::NoOverflowInterrupt,
            CannotProbe(_) | StaleProbes => Code::CannotProbe,
            NoProgram(..) => Code::NoProgram,
            NoProcess(_) => Code::NoProcess,
            Exited(_) => Code::ProcessExited,
            NoTarget(_) | NoFile(_) | Evicted => Code::NoTarget,
            TooManySites => Code::TooManySites,
            UserLimit(..) | UserMemory(..) => Code::OverUserLimit,
            AlreadyCounted(_) | AllCounted => Code::AlreadyCounted,
            TooManyTargets => Code::TooManyTargets,
            TooManyThreads(_) => Code::TooManyThreads,
            TooManyExits => Code::TooManyExits,
            OtherMode(_) | RawModeInUse => Code::OtherMode,
            OtherPeriod(_) => Code::OtherPeriod,
            CountersTaken(..) | PoolFull(_) | TooManyUserEvents | LastCounter
            | NoSpareCounter(_) => Code::CountersTaken,
            PmuRunning(_)
            | HeldByPerf
            | HeldByDriver(_)
            | ReservationIneffective
            | LentToGuests
            | OpenToUserMode => Code::PmuBusy,
            LogInUse(_) | LogOwned | LogNotFree => Code::LogBusy,
            PmuAbsent(_) | TooManyKinds(_) => Code::NoPmu,
            PmuFaults(_) | PmuKeepsNoValue(_) | NeverCounts(..) | DeadCounter(..) => {
                Code::PmuNotWorking
            }
            NoPerfDriver(_) | PartialPerfDriver(..) => Code::NoPerfDriver,
            NoTracepoint(_) => Code::NoKernelFeature,
            NotPermitted | NeedsRoot(_) => Code::NotPermitted,
            NeedsSysAdmin => Code::NeedsSysAdmin,
            NoMemory => Code::NoMemory,
            CountersDisturbed => Code::CountersDisturbed,
            Kernel(..) => Code::KernelError,
        }
    }

    /// The error that the refused system call returns.
    pub fn errno(&self) -> Errno {
        self.code().errno()
    }
}

/// Formats a refusal as the reply to a descriptor that has sent `codes on`.
pub struct Coded<'a>(pub &'a Refusal);

impl Display for Coded<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "refused {}: {}", self.0.code(), self.0)
    }
}

const VIRTUAL_PMU_HINT: &str = "in a virtual machine, turn on its virtual PMU";

impl Display for Refusal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        use Refusal::*;
        macro_rules! say {
            ($($text:tt)*) => { write!(f, $($text)*) };
        }
        match self {
            LongCommand => say!("a command has at most {} bytes", limits::COMMAND_BYTES),
            SeveralLines => say!("this write has several lines; send one command a write"),
            UnknownCommand(word) => say!(
                "unknown command {word}; use add, reset, pause, resume, remove, show, trace, probe, \
                 check, access, version, codes or quiet"
            ),
            UnknownOption(word) => say!(
                "unknown option {word}; add takes events=LIST, children=0|1, threads=0|1, \
                 details=0|1, regions=0|1, irq=include|split, start=now|exec|paused, \
                 mode=auto|raw|shared, prefer=raw|shared, period=N, spare=0|1 and owned=0|1"
            ),
            UnknownMode(word) => say!("unknown mode {word}; use auto, raw or shared"),
            ExtraWord(word) => say!("unexpected {word} after the command"),
            Repeated(word) => say!("{word} sets what was already given; give it once"),
            BadPid(word) => say!("{word} is not a PID; give a positive decimal number"),
            BadPeriod => say!(
                "period is too long or no number; give at most {}, or 0 for the counter's own width",
                Decimal(limits::PERIOD)
            ),
            BadMaxThreads => say!("max_threads must be from 1 to {}", limits::TASKS),
            UnknownEvent(word) => say!(
                "unknown event {word}; use cycles, instructions, branches, branch-misses, \
                 cache-references, cache-misses, rNNNN or cpu/event=N/; \
                 pmccount list shows more"
            ),
            UnknownModifier(word) => say!("unknown event modifier {word}; use u or k"),
            UnknownTerm(word) => say!(
                "unknown term {word} in cpu/.../; use event or config, and on x86 also umask, \
                 edge, inv and cmask; config1 sets an extra register"
            ),
            BadTermValue(word) => say!("the value in {word} is not a number that fits its field"),
            BadPart(cores) => say!(
                "{cores}/.../ does not fit this event; join at most {} parts with +, each for \
                 another kind of core",
                limits::KINDS
            ),
            TooManyEvents => say!("more than {} events; count them in turns", limits::SLOTS),

            NotForAll => say!(
                "children=, threads=, regions=, start=now, start=exec and probe need a process, not all"
            ),
            BadFile(file) => say!("cannot show {file}; name status, cores, trace, or a file such as all.cgroups"),
            BadTrace(word) => say!(
                "cannot understand {word}; use trace off, or trace on [size=KIB] [owned=0|1] \
                 with 1 to {} KiB",
                limits::RING_KIB
            ),
            BadProbe => say!(
                "use: probe PID NUMBER SITES PATH, with a number from 1 to {} and sites such as \
                 r:0x1234,e:0x1200",
                limits::FUNCTIONS
            ),
            BadSwitch(verb, word) => say!("cannot understand {word}; use {verb} on or {verb} off"),

            NoProcess(pid) => say!("no process has PID {pid}; give one that is running"),
            Exited(pid) => say!("process {pid} has exited; add it first, with start=exec"),
            AlreadyCounted(pid) => say!("process {pid} is already a target; reset or remove it"),
            NoTarget(name) => say!("{name} is not a target; give the name that add replied with"),
            NoFile(name) => say!("{name} has no such file; some exist only for a process, for all, or with an option of add"),
            Evicted => say!("root needed the counters, and has taken them from this target; count again"),
            TooManyTargets => say!("{} targets are kept already; remove one", limits::TARGETS),
            TooManyThreads(limit) => {
                say!("more than {limit} threads would be followed; raise max_threads")
            }
            TooManyExits => say!(
                "more than {} ended threads are waiting to be freed; \
                 leave the kernel's workqueues some CPU time",
                limits::UNREAPED
            ),
            OtherMode(mode) => say!(
                "the live targets use mode={mode}, and all share one mode; \
                 leave mode= out, or remove them"
            ),
            RawModeInUse => say!(
                "root is counting in raw mode, which other users cannot join; wait for that to end"
            ),
            OtherPeriod(period) => say!(
                "the live targets use period={}, and all share one period; \
                 leave period= out, or remove them",
                Decimal(*period)
            ),
            CountersDisturbed => say!(
                "the counters can no longer be trusted, and the kernel log says why; \
                 remove any live targets to start afresh"
            ),

            AllCounted => say!("all tasks are counted already; reset all, or remove all"),

            LogInUse(size) => say!(
                "the log has rings of {size} KiB; to change that, trace off and read it to its end"
            ),
            LogOwned => say!("another program owns the log; wait for it to end, or stop it"),
            LogNotFree => say!("the log is on or has records left; trace off and read it to its end"),
            NoProgram(path, errno) => {
                say!("{path} is no regular file (error {errno}); give a program or library")
            }
            CannotProbe(errno) => say!(
                "the kernel cannot probe that offset (error {errno}); give the file offset of \
                 an instruction, on a kernel with CONFIG_UPROBES"
            ),
            StaleProbes => say!("the file has changed while a target has probes in it; wait for that target to end, or use a copy"),
            TooManySites => say!("a target's functions have {} sites at most; count fewer at once", limits::SITES),
            NeedsSysAdmin => say!("a probe changes a program's code, so it needs CAP_SYS_ADMIN"),

            Unsupported(event, cpu) => say!("CPU {cpu} cannot count {event}; leave it out"),
            ReservedBits(event, cpu) => {
                say!("{event} has bits that are no part of an event on CPU {cpu}; check its code")
            }
            NoFilter(event, cpu) => say!(
                "CPU {cpu} has no privilege filter, so it cannot count {event}; \
                 leave out :u and :k"
            ),
            NeverCounts(event, cpu) => {
                say!("the counter for {event} stands still on CPU {cpu}; a hypervisor may filter the event, or give no PMU")
            }
            CountersTaken(event, cpu) => say!(
                "more events than free counters: CPU {cpu} has none left for {event}; ask for \
                 fewer, or stop another target, pinned perf event or the NMI watchdog"
            ),
            PoolFull(event) => say!(
                "the live targets already count {} events, so {event} has no counter; remove one",
                limits::SLOTS
            ),
            TooManyUserEvents => say!("without root, a user can count {} different events at once; ask for fewer", limits::USER_EVENTS),
            LastCounter => say!(
                "without root, a user who has a general counter must leave the last free one to \
                 others; count fewer events at once"
            ),
            NoSpareCounter(cpu) => {
                say!("that would leave CPU {cpu} no free general counter for other programs")
            }
            NeedsPerf(event) => {
                say!("{event} has model-specific rules that only perf knows; use mode=shared")
            }
            NeedsConfig1(event) => say!(
                "{event} counts only what its extra register selects; give that value with \
                 config1=, or use the vendor's name for the event"
            ),
            Ambiguous(event) => say!(
                "{event} can mean a different event on each kind of core; name a kind from \
                 the file cores, as in KIND/{}/",
                event.kind
            ),
            UnknownKind(cores) => say!(
                "no CPU is of the kind {cores}; the file cores lists the kinds"
            ),
            PerfRefused(event, cpu, errno) => say!(
                "perf cannot count {event} on CPU {cpu} (error {errno}); check it with perf stat"
            ),

            PmuAbsent(cpu) => say!("CPU {cpu} has no PMU that pmccount knows; {VIRTUAL_PMU_HINT}"),
            PmuFaults(cpu) => say!("CPU {cpu} has no PMU: its registers fault; {VIRTUAL_PMU_HINT}"),
            PmuKeepsNoValue(cpu) => {
                say!("CPU {cpu} has no PMU: its registers keep no value; {VIRTUAL_PMU_HINT}")
            }
            DeadCounter(register, cpu) => say!(
                "{register} of CPU {cpu} does not count; the hypervisor or the firmware may be \
                 keeping it, so ask for fewer events"
            ),
            TooManyKinds(cpu) => say!(
                "pmccount can tell {} kinds of core apart, and CPU {cpu} is of another; \
                 take it offline",
                limits::KINDS
            ),
            PmuRunning(cpu) => say!(
                "firmware or another tool is using the counters of CPU {cpu}; \
                 stop it, or use mode=shared"
            ),
            PmuWithoutInterrupt(cpu) => say!(
                "no overflow interrupt is described for CPU {cpu}, so period cannot work; \
                 leave it out"
            ),
            HeldByPerf => say!(
                "perf or the NMI watchdog holds the PMU; use mode=shared, \
                 or stop perf and run sysctl kernel.nmi_watchdog=0"
            ),
            HeldByDriver(initcall) => say!(
                "perf's driver holds the PMU; use mode=shared, \
                 or boot with initcall_blacklist={initcall}"
            ),
            ReservationIneffective => {
                say!("reserving the counters does not keep perf off this PMU; use mode=shared")
            }
            LentToGuests => say!(
                "KVM lends the whole PMU to its guests (enable_mediated_pmu), and only perf \
                 knows when; use mode=shared"
            ),
            OpenToUserMode => say!(
                "perf's rdpmc setting is 2, with which perf zeroes counters that it is not \
                 using; use mode=shared"
            ),
            PartialPerfDriver(cpu, initcall) => say!(
                "perf's driver holds the PMU but leaves out CPU {cpu}, so neither mode can count; \
                 boot with initcall_blacklist={initcall}"
            ),
            NoPerfDriver(cpu) => say!(
                "perf has no PMU driver for CPU {cpu}, and shared mode needs one; use mode=auto"
            ),

            NotPermitted => say!("this needs CAP_PERFMON or CAP_SYS_ADMIN"),
            NeedsRoot(what) => say!(
                "{what} needs root; without it, you can count the commands that you start, in user mode"
            ),
            UserLimit(what, limit) => say!("without root, a user can count {limit} {what} at once; ask for fewer, or use sudo"),
            UserMemory(what, mib) => say!(
                "without root, a user's {what} can take {mib} MiB of the kernel's memory; count \
                 fewer threads at once, or use sudo"
            ),
            NoMemory => say!("out of memory; free some and try again"),
            NoTracepoint(name) => {
                say!("this kernel has no {name} tracepoint; it needs CONFIG_TRACEPOINTS")
            }
            Kernel(what, errno) => say!("the kernel would not {what} (error {errno})"),
        }
    }
}
