// SPDX-License-Identifier: GPL-2.0

//! What a reader must know in order not to misread counts that are exact.

use crate::span_name::SpanOf;
use std::fmt;

/// Declares [`CaveatCode`] from a table of each variant's spelling, and whether it hides work.
macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $spelling:literal, $hides_work:literal;)*) => {
        /// The kind of a caveat. It is displayed as a code, such as `children-running`, that never changes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum CaveatCode {
            $($(#[$doc])* $variant,)*
        }

        impl CaveatCode {
            /// Whether work may have been done that the count lacks. No gate should pass on such a count.
            pub fn hides_work(self) -> bool {
                match self {
                    $(Self::$variant => $hides_work,)*
                }
            }
        }

        impl fmt::Display for CaveatCode {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $spelling,)*
                })
            }
        }
    };
}

codes! {
    /// The command has ended, and some of its children have not.
    ChildrenRunning = "children-running", true;
    /// A process had children before counting began, and they are not counted.
    ChildrenMissed = "children-missed", true;
    /// Counting has stopped at the exec of a program that gains privilege.
    StoppedAtExec = "stopped-at-exec", true;
    /// Some kind of core does not count the event.
    OneKindOfCore = "one-kind-of-core", true;
    /// Page faults were asked for in user mode alone, and those in the kernel are counted too.
    KernelFaults = "kernel-faults", false;
    /// The count is zero, and the event has never been seen to count on this machine.
    Unproven = "unproven", true;
    /// The cgroup has been removed.
    CgroupRemoved = "cgroup-removed", true;
    /// The module has no room for some cgroups, or for their final counts, so they count as their parents' own.
    CgroupsMissed = "cgroups-missed", false;
    /// An optional event has no count, because no counter could be had for it.
    NoCounter = "no-counter", true;
    /// The kernel does not keep the figure for this row.
    NotKnown = "not-known", true;
    /// The events were counted in different runs of the command.
    SeveralPasses = "several-passes", false;
    /// Some of the runs that were asked for are not among the results.
    RunsLeftOut = "runs-left-out", true;
    /// The function has not been called.
    NeverCalled = "never-called", true;
    /// Some of the function's code is inside its callers, where it is not counted.
    Inlined = "inlined", true;
    /// The function's file has changed during the run, and is not probed from then on.
    FileChanged = "file-changed", true;
    /// Threads or children that count no such spans have worked during a function or a region.
    OtherThreads = "other-threads", true;
    /// Some calls or regions lack their beginning or their end, and are not in the totals.
    CallsLeftOut = "calls-left-out", true;
    /// Some calls are counted only up to a jump whose destination is not known.
    CutShort = "cut-short", true;
    /// Some markers were lost, so regions are missing.
    MarkersLost = "markers-lost", true;
    /// Go's runtime moves calls, and runs other goroutines inside them.
    Goroutines = "goroutines", false;
}

/// The counts that a caveat applies to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum About {
    /// All of them.
    Everything,
    /// Those of the columns with these indices.
    Columns(Vec<usize>),
    /// Those of these columns that are missing.
    Gaps(Vec<usize>),
    /// Those of the cgroups with these indices in the subject.
    Cgroups(Vec<usize>),
    /// Those of one function or region.
    Span(SpanOf),
    /// Those of every region.
    Regions,
}

/// A reason why a count may not mean what it seems to. It is displayed as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caveat {
    /// What programs go by.
    pub code: CaveatCode,
    /// The counts that it applies to.
    pub about: About,
    /// The words for people, with no capital letter or full stop. Names in it are escaped.
    pub sentence: String,
}

impl Caveat {
    /// Makes a caveat.
    pub fn new(code: CaveatCode, about: About, sentence: impl Into<String>) -> Self {
        let sentence = sentence.into();
        Self {
            code,
            about,
            sentence,
        }
    }

    /// Whether it applies to a count of the column with this `index`, whoever that count is of.
    pub fn concerns_column(&self, index: usize) -> bool {
        match &self.about {
            About::Everything => true,
            About::Columns(columns) => columns.contains(&index),
            _ => false,
        }
    }

    /// Whether it applies to the column with this `index`, or to those of its counts that are missing.
    pub fn names_column(&self, index: usize) -> bool {
        self.concerns_column(index)
            || matches!(&self.about, About::Gaps(columns) if columns.contains(&index))
    }

    /// Whether it applies to the figures of `span`, whichever column they are of.
    pub fn concerns_span(&self, span: &SpanOf) -> bool {
        match &self.about {
            About::Everything => true,
            About::Span(own) => own == span,
            About::Regions => matches!(span, SpanOf::Region(_)),
            _ => false,
        }
    }
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sentence)
    }
}
