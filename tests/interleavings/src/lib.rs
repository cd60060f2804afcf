// SPDX-License-Identifier: GPL-2.0

//! Checks the module's lock-free code with loom, under the C11 memory model.
//!
//! The module's files are compiled unchanged, against stand-ins for `core` and `kernel`. Loom runs
//! each test many times. It varies the order of the threads' steps, with up to three preemptions,
//! and lets each load return any stale value that the barriers allow.

#![cfg(test)]

mod stand_ins;
mod tests {
    mod live_tally;
    mod ring;
    mod snapshot;
    mod task_table;
}

use loom::thread;
use std::sync::Arc;

/// Includes one of the module's files, with the given stand-ins in place of the real crates.
macro_rules! include_module {
    ($name:ident $(, $stand_in:ident as $crate_name:ident)*) => {
        #[allow(dead_code)]
        pub(crate) mod $name {
            $(use crate::stand_ins::$stand_in as $crate_name;)*
            include!(concat!(env!("OUT_DIR"), "/", stringify!($name), ".rs"));
        }
    };
}

mod abi {
    /// With one slot, a tally has few columns, and so there are fewer orders to explore.
    pub(crate) mod limits {
        pub(crate) const SLOTS: usize = 1;
        pub(crate) const KINDS: usize = 2;
    }
    include_module!(tally);
}

include_module!(wide, loom_core as core);
include_module!(live_tally, loom_core as core);
include_module!(snapshot, loom_core as core);
include_module!(split, loom_core as core);
include_module!(task_table, loom_core as core, kernel as kernel);
use stand_ins::{os, table_entry};

/// The ring, over words that fail the test if the reader and the writer ever race for one.
mod race_checked {
    pub(crate) use crate::stand_ins::checked_word as wide;
    include_module!(ring, loom_core as core);
}

/// Runs `one` and `other` at the same time on what `make` returns. Then `check` gets that value
/// back, with what `other` returned.
///
/// Loom finds different orders depending on which thread starts, so each gets a turn at starting.
fn race<T: Send + Sync + 'static, R: Send + 'static>(
    make: impl Fn() -> T + Copy + Send + Sync + 'static,
    one: fn(&T),
    other: fn(&T) -> R,
    check: fn(T, R),
) {
    for one_starts in [true, false] {
        let mut explorer = loom::model::Builder::new();
        (explorer.preemption_bound, explorer.max_branches) = (Some(3), 100_000);
        explorer.check(move || {
            stand_ins::rcu::init();
            let shared = Arc::new(make());
            let run = move |shared: &T, is_one: bool| {
                if is_one {
                    one(shared);
                }
                (!is_one).then(|| other(shared))
            };
            let theirs = shared.clone();
            let spawned = thread::spawn(move || run(&theirs, !one_starts));
            let result = run(&shared, one_starts).or(spawned.join().unwrap());
            check(Arc::into_inner(shared).unwrap(), result.unwrap());
        });
    }
}
