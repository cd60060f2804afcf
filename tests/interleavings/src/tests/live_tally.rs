// SPDX-License-Identifier: GPL-2.0

//! The seqcount: one CPU's charges against another's read.

use crate::{abi::tally::SWITCHES, live_tally::LiveTally, race};

#[test]
fn a_reader_sees_whole_charges() {
    let write = |tally: &LiveTally| {
        for _ in 0..2 {
            let charge = tally.charge();
            charge.add(0, 10);
            charge.add(SWITCHES, 1);
        }
    };
    race(LiveTally::default, write, LiveTally::read, |tally, read| {
        assert_eq!((read.0[0], tally.read().0[0]), (10 * read.0[SWITCHES], 20));
    });
}
