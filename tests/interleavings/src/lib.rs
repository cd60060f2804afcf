// SPDX-License-Identifier: GPL-2.0

//! The module's lock-free code, compiled unchanged against stand-ins for `core` and `kernel`, and run
//! by loom in every order of its threads' steps, up to three preemptions.

#![cfg(test)]

mod counts;
mod stand_ins;
mod table;

/// One of the module's files, which finds the given stand-ins in place of the real crates.
macro_rules! real {
    ($name:ident $(, $stand_in:ident as $crate_name:ident)*) => {
        #[allow(dead_code)]
        pub(crate) mod $name {
            $(use crate::stand_ins::$stand_in as $crate_name;)*
            include!(concat!(env!("OUT_DIR"), "/", stringify!($name), ".rs"));
        }
    };
}

#[allow(dead_code)]
#[path = "../../../src/abi/mod.rs"]
mod abi;

real!(wide, weakly_ordered as core);
real!(live_tally, weakly_ordered as core);
real!(ring, weakly_ordered as core);
real!(task_table, in_order as core, kernel as kernel);
use stand_ins as os;

fn in_every_order(test: impl Fn() + Send + Sync + 'static) {
    let mut explorer = loom::model::Builder::new();
    (explorer.preemption_bound, explorer.max_branches) = (Some(3), 100_000);
    explorer.check(test);
}
