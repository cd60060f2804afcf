// SPDX-License-Identifier: GPL-2.0

use crate::{abi::tally::SWITCHES, events, pmu::slots::Pool, sync::live_tally::LiveTally};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[test]
fn a_slot_is_freed_by_its_last_user() {
    let events = events("cycles,cycles:u");
    let mut pool = Pool::EMPTY;
    pool.fill(2, &events[0]);
    assert_eq!(
        (pool.share(&events[0]), pool.share(&events[1])),
        (Some(2), None)
    );
    assert!(!pool.leave(2) && !pool.free().contains(2));
    assert!(pool.leave(2) && pool.free().contains(2));
    assert_eq!(pool.share(&events[0]), None);
}

#[test]
fn a_reader_never_sees_half_an_update() {
    let (tally, done) = (<LiveTally>::default(), AtomicBool::new(false));
    let torn = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                let charge = tally.charge();
                charge.add(0, 3);
                std::hint::spin_loop();
                charge.add(SWITCHES, 1);
                drop(charge);
                std::hint::spin_loop();
            }
        });
        let reads = std::iter::repeat_with(|| tally.read(None).0)
            .take_while(|counts| counts[SWITCHES] < 500_000);
        let torn = reads
            .filter(|counts| counts[0] != 3 * counts[SWITCHES])
            .count();
        done.store(true, Relaxed);
        torn
    });
    assert_eq!(torn, 0);
}

/// Other modules size their buffers by these constants.
#[test]
fn the_api_has_room_for_as_many_events_as_the_pool() {
    let slots = crate::abi::limits::SLOTS;
    let header = include_str!("../../../include/pmccount.h");
    let wrapper = include_str!("../../../include/pmccount.rs");
    assert!(header.contains(&format!("#define PMCCOUNT_MAX_EVENTS {slots}\n")));
    assert!(wrapper.contains(&format!("const MAX_EVENTS: usize = {slots};")));
}
