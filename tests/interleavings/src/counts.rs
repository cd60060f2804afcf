// SPDX-License-Identifier: GPL-2.0

//! The sequence count and the ring, under C11's memory model.

use crate::{
    in_every_order,
    ring::Ring,
    tally::{LiveTally, SWITCHES},
    wide::Wide,
};
use loom::thread;
use std::sync::Arc;

#[test]
fn a_reader_sees_whole_charges_and_never_fewer_than_before() {
    in_every_order(|| {
        let tally = Arc::new(LiveTally::default());
        let writers = tally.clone();
        let writer = thread::spawn(move || {
            for _ in 0..2 {
                let charge = writers.charge();
                charge.add(0, 10);
                charge.add(SWITCHES, 1);
            }
        });
        let read = tally.read().0;
        assert_eq!(read[0], 10 * read[SWITCHES]);
        writer.join().unwrap();
        assert_eq!(tally.read().0[0], 20);
    });
}

#[test]
fn each_record_is_read_whole_and_in_order_or_is_counted_as_dropped_in_its_place() {
    const RECORDS: u64 = 3;
    in_every_order(|| {
        // It has room for one record, and the second runs on into the spare words.
        let ring = Arc::new(Ring::<Vec<Wide>, 3>::new(
            (0..4 + 3).map(|_| Wide::default()).collect(),
        ));
        let writers = ring.clone();
        let writer = thread::spawn(move || {
            for number in 0..RECORDS {
                writers.push(3, |words, dropped| {
                    words[0].set(dropped.into());
                    words[1].set(number);
                    words[2].set(!number);
                });
            }
        });
        let (mut taken, mut told) = (0, 0);
        let mut read = || match ring.peek() {
            Ok(words) => {
                let [dropped, number, check] = [0, 1, 2].map(|word| words[word].get());
                ring.pop(3);
                assert!(dropped >= told && (number, check) == (taken + dropped, !number));
                taken += 1;
            }
            Err(dropped) => told = dropped.into(),
        };
        (0..2).for_each(|_| read());
        writer.join().unwrap();
        (0..2).for_each(|_| read());
        assert_eq!(taken + told, RECORDS);
    });
}
