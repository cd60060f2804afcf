// SPDX-License-Identifier: GPL-2.0

//! The ring: its writer against its reader.
//!
//! The ring's words are race-checked, so a test also fails if the writer may overwrite a record
//! that the reader is still reading.

use crate::{
    race,
    race_checked::{ring::Ring, wide::Wide},
};

/// A ring with room for one record of three words. The second record runs on into the spare words,
/// and the third reuses words of both the others.
type SmallRing = Ring<Vec<Wide>, 3>;
const RECORDS: u64 = 3;

fn empty_ring() -> SmallRing {
    SmallRing::new((0..4 + 3).map(|_| Wide::new(0)).collect())
}

/// The records that a reader has taken, and the drops that it has been told of.
#[derive(Default)]
struct Progress {
    taken: u64,
    drops: u64,
}

impl Progress {
    fn read_twice(mut self, ring: &SmallRing) -> Self {
        for _ in 0..2 {
            match ring.peek() {
                Ok(words) => {
                    let [dropped, number, check] = [0, 1, 2].map(|word| words[word].get());
                    ring.pop(3);
                    assert!(
                        dropped >= self.drops && (number, check) == (self.taken + dropped, !number)
                    );
                    self.taken += 1;
                }
                Err(dropped) => self.drops = dropped.into(),
            }
        }
        self
    }
}

#[test]
fn each_record_is_read_whole_and_in_order_or_is_counted_as_dropped_in_its_place() {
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
        empty_ring,
        write,
        |ring| Progress::default().read_twice(ring),
        |ring, progress| {
            let Progress { taken, drops } = progress.read_twice(&ring);
            assert_eq!(taken + drops, RECORDS);
        },
    );
}

#[test]
fn the_writer_reuses_words_only_after_the_reader_has_finished_with_them() {
    fn push(ring: &SmallRing, number: u64) {
        ring.push(3, |words, _| words.iter().for_each(|word| word.set(number)));
    }
    fn pop(ring: &SmallRing) -> Result<[u64; 3], u32> {
        let record = ring.peek()?.each_ref().map(Wide::get);
        ring.pop(3);
        Ok(record)
    }
    let holding_the_second_record = || {
        let ring = empty_ring();
        push(&ring, 1);
        assert_eq!(pop(&ring), Ok([1; 3]));
        push(&ring, 2);
        ring
    };
    race(
        holding_the_second_record,
        |ring| push(ring, 3),
        pop,
        |ring, second| {
            assert_eq!(second, Ok([2; 3]));
            assert!(matches!(pop(&ring), Ok([3, 3, 3]) | Err(1)));
        },
    );
}
