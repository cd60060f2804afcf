// SPDX-License-Identifier: GPL-2.0

//! The sequence count and the ring, under C11's memory model.

use crate::{abi::tally::SWITCHES, in_every_order, live_tally::LiveTally, ring::Ring, wide::Wide};
use loom::thread;
use std::sync::Arc;

/// Runs a writer and a reader of `make`'s value at once, and then passes `last` what was read. Loom
/// finds different orders when a different one starts, so each gets its turn.
fn race<T: Send + Sync + 'static, R: Send + 'static>(
    make: fn() -> T,
    write: fn(&T),
    read: fn(&T) -> R,
    last: fn(&T, R),
) {
    for writer_starts in [true, false] {
        in_every_order(move || {
            let shared = Arc::new(make());
            let act = move |shared: &T, writes: bool| {
                if writes {
                    write(shared);
                }
                (!writes).then(|| read(shared))
            };
            let theirs = shared.clone();
            let other = thread::spawn(move || act(&theirs, !writer_starts));
            let read = act(&shared, writer_starts).or(other.join().unwrap());
            last(&shared, read.unwrap());
        });
    }
}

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

/// It has room for one record, and the second runs on into the spare words.
type SmallRing = Ring<Vec<Wide>, 3>;
const RECORDS: u64 = 3;

/// The records that a reader has taken, and the drops that it has been told of.
#[derive(Default)]
struct Progress {
    taken: u64,
    told: u64,
}

impl Progress {
    fn read_twice(mut self, ring: &SmallRing) -> Self {
        for _ in 0..2 {
            match ring.peek() {
                Ok(words) => {
                    let [dropped, number, check] = [0, 1, 2].map(|word| words[word].get());
                    ring.pop(3);
                    assert!(
                        dropped >= self.told && (number, check) == (self.taken + dropped, !number)
                    );
                    self.taken += 1;
                }
                Err(dropped) => self.told = dropped.into(),
            }
        }
        self
    }
}

#[test]
fn each_record_is_read_whole_and_in_order_or_is_counted_as_dropped_in_its_place() {
    let make = || SmallRing::new((0..4 + 3).map(|_| Wide::default()).collect());
    let write = |ring: &SmallRing| {
        for number in 0..RECORDS {
            ring.push(3, |words, dropped| {
                words[0].set(dropped.into());
                words[1].set(number);
                words[2].set(!number);
            });
        }
    };
    race(
        make,
        write,
        |ring| Progress::default().read_twice(ring),
        |ring, progress| {
            let Progress { taken, told } = progress.read_twice(ring);
            assert_eq!(taken + told, RECORDS);
        },
    );
}
