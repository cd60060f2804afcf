// SPDX-License-Identifier: GPL-2.0

//! The snapshot: writers that go on charging, against a reader that must not see those charges.

use crate::{
    live_tally::LiveTally,
    race,
    snapshot::{Bookmark, Preserved, Snapshot},
};

type SmallSnapshot = Snapshot<Vec<Preserved>>;

/// What the two tallies hold when the snapshot is taken. Neither is 0, which an unfilled copy
/// holds.
const BEFORE: [u64; 2] = [100, 200];

fn snapshot_with_room_for(copies: usize) -> SmallSnapshot {
    Snapshot::new((0..copies).map(|_| Preserved::default()).collect())
}

/// Two threads' tallies, and a snapshot of them.
struct Fixture {
    // A snapshot knows a tally by its address, so the tallies must not move.
    threads: Box<[(LiveTally, Bookmark); 2]>,
    snapshot: SmallSnapshot,
}

impl Fixture {
    fn with_room_for(copies: usize) -> Self {
        let threads = Box::<[(LiveTally, Bookmark); 2]>::default();
        for ((tally, _), count) in threads.iter().zip(BEFORE) {
            tally.charge().add(0, count);
        }
        let snapshot = snapshot_with_room_for(copies);
        Self { threads, snapshot }
    }

    fn charge(&self, thread: usize) {
        let (tally, bookmark) = &self.threads[thread];
        self.snapshot.preserve(tally, None, bookmark);
        tally.charge().add(0, 1);
    }

    fn read(&self, thread: usize) -> u64 {
        let (tally, bookmark) = &self.threads[thread];
        let latest = tally.read(None).0[0];
        self.snapshot
            .earlier(tally, bookmark)
            .map_or(latest, |copy| copy.column(0))
    }
}

#[test]
fn a_reader_gets_the_value_from_before_the_first_charge() {
    race(
        || Fixture::with_room_for(1),
        |fixture| (0..2).for_each(|_| fixture.charge(0)),
        |fixture| fixture.read(0),
        |fixture, read| {
            assert_eq!((read, fixture.read(0)), (BEFORE[0], BEFORE[0]));
            assert!(fixture.snapshot.is_complete(), "one tally took two copies");
        },
    );
}

#[test]
fn a_bookmark_from_an_earlier_snapshot_misleads_nobody() {
    // Thread 0's old bookmark leads to the copy that thread 1 is about to take. Thread 1's leads to
    // the copy that thread 0 takes next.
    let make = || {
        let (fixture, earlier) = (Fixture::with_room_for(2), snapshot_with_room_for(2));
        for (tally, bookmark) in fixture.threads.iter() {
            earlier.preserve(tally, None, bookmark);
        }
        fixture
    };
    race(
        make,
        |fixture| [1, 0].into_iter().for_each(|thread| fixture.charge(thread)),
        |fixture| fixture.read(0),
        |fixture, read| {
            assert_eq!(read, BEFORE[0]);
            assert_eq!([fixture.read(0), fixture.read(1)], BEFORE);
        },
    );
}

#[test]
fn a_new_tally_at_the_address_of_a_copied_one_has_no_copy() {
    loom::model(|| {
        let mut fixture = Fixture::with_room_for(1);
        fixture.charge(0);
        fixture.threads[0] = Default::default();
        assert_eq!(fixture.read(0), 0);
    });
}

#[test]
fn when_room_runs_out_a_reader_gets_the_right_value_or_is_told() {
    race(
        || Fixture::with_room_for(1),
        |fixture| (0..2).for_each(|thread| fixture.charge(thread)),
        |fixture| (fixture.read(1), fixture.snapshot.is_complete()),
        |fixture, (read, was_complete)| {
            assert!(read == BEFORE[1] || !was_complete);
            assert!(!fixture.snapshot.is_complete());
        },
    );
}

#[test]
fn two_writers_never_take_the_same_copy() {
    race(
        || Fixture::with_room_for(2),
        |fixture| fixture.charge(0),
        |fixture| fixture.charge(1),
        |fixture, ()| {
            assert_eq!([fixture.read(0), fixture.read(1)], BEFORE);
            assert!(fixture.snapshot.is_complete());
        },
    );
}
