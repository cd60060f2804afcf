// SPDX-License-Identifier: GPL-2.0

//! The seqcount: one CPU's charges against another's read.

use crate::{
    abi::tally::{ByKind, Tally, SWITCHES},
    live_tally::LiveTally,
    race,
    split::Split,
};

#[test]
fn a_reader_sees_whole_charges() {
    let write = |tally: &LiveTally| {
        for _ in 0..2 {
            let charge = tally.charge();
            charge.add(0, 10);
            charge.add(SWITCHES, 1);
        }
    };
    race(
        LiveTally::default,
        write,
        |tally| tally.read(None),
        |tally, read| {
            assert_eq!(
                (read.0[0], tally.read(None).0[0]),
                (10 * read.0[SWITCHES], 20)
            );
        },
    );
}

#[test]
fn a_reader_sees_a_whole_move_between_kinds_of_core() {
    let make = || {
        let tally = LiveTally::default();
        tally.charge().add(0, 100);
        (tally, Split::default())
    };
    let write = |(tally, split): &(LiveTally, Split)| {
        split.move_to(1, tally);
        tally.charge().add(0, 30);
    };
    let read = |(tally, split): &(LiveTally, Split)| {
        let (mut total, mut counts) = (Tally::default(), ByKind::default());
        split.read(tally, None, &mut total, &mut counts);
        (total.0[0], counts.0)
    };
    race(make, write, read, |_, (total, by_kind)| {
        assert_eq!(by_kind, [[100], [total - 100]]);
    });
}
