// SPDX-License-Identifier: GPL-2.0

use crate::{
    abi::{
        event,
        record::{Record, Slice, SwitchReason},
        text::Comm,
    },
    events, for_all,
    sync::{ring::Ring, wide::Wide},
    trace::stored::{words_for, Stored, MOST_WORDS},
};
use proptest::{collection::vec, option};
use std::collections::VecDeque;

fn ring<const MOST: usize>(words: usize) -> Ring<Vec<Wide>, MOST> {
    Ring::new((0..words + MOST).map(|_| Wide::default()).collect())
}

/// Pushes a record that holds its own length and `number` in every word.
fn push(ring: &Ring<Vec<Wide>, 7>, length: usize, number: u64) {
    ring.push(length, |words, _| {
        words[..length]
            .iter()
            .for_each(|word| word.set(number << 8 | length as u64))
    });
}

fn pop(ring: &Ring<Vec<Wide>, 7>) -> Result<u64, u32> {
    let words = ring.peek()?;
    let (first, length) = (words[0].get(), words[0].get() as u8 as usize);
    assert!(words[..length].iter().all(|word| word.get() == first));
    ring.pop(length);
    Ok(first >> 8)
}

#[test]
fn a_ring_is_a_queue_that_drops_what_does_not_fit() {
    for_all(vec(option::weighted(0.6, 1..=7usize), 0..200), |steps| {
        let (ring, mut queue, mut drops) = (ring(16), VecDeque::new(), 0);
        for (number, step) in (0..).zip(steps) {
            let used: usize = queue.iter().map(|&(_, length)| length).sum();
            match step {
                Some(length) if used + length < 16 => queue.push_back((number, length)),
                Some(_) => drops += 1,
                None => assert_eq!(
                    pop(&ring),
                    queue.pop_front().map(|record| record.0).ok_or(drops)
                ),
            }
            step.inspect(|&length| push(&ring, length, number));
        }
    });
}

#[test]
fn every_record_is_read_whole_or_counted_as_dropped_while_the_writer_runs() {
    const RECORDS: u64 = 300_000;
    let ring = ring(64);
    std::thread::scope(|scope| {
        scope
            .spawn(|| (0..RECORDS).for_each(|number| push(&ring, 1 + number as usize % 7, number)));
        let (mut read, mut last) = (0, None);
        loop {
            match pop(&ring) {
                Ok(number) => {
                    assert!(last.replace(number) < Some(number));
                    read += 1;
                }
                Err(drops) if read + u64::from(drops) == RECORDS => break,
                Err(_) => std::thread::yield_now(),
            }
        }
    });
}

#[test]
fn a_slice_has_the_documented_text_and_bytes() {
    let events = events("instructions:u,r3f24:k");
    let ring = ring::<MOST_WORDS>(64);
    let slice = Slice {
        began: 700,
        ended: 1000,
        pid: 12,
        tid: 13,
        comm: Comm(*b"a b\n\0left behind"),
        why: SwitchReason::Slept,
    };
    let counts = events.iter().map(|event| event.code()).zip([5, u64::MAX]);
    ring.push(words_for(2), |words, drops| {
        slice.store(words, drops, counts)
    });
    let record = Record {
        cpu: 3,
        body: Stored(ring.peek().unwrap()).to_body(),
    };
    assert_eq!(
        record.to_string(),
        "time=1000 cpu=3 pid=12 tid=13 ran=300 why=slept instructions:u=5 \
         r3f24:k=18446744073709551615 comm=a b\\x0a\n"
    );
    let mut bytes = Vec::new();
    record
        .write_binary(|piece| std::io::Write::write_all(&mut bytes, piece))
        .unwrap();
    let words: Vec<_> = bytes
        .chunks(8)
        .map(|word| u64::from_le_bytes(word.try_into().unwrap()))
        .collect();
    let head = [
        3 << 32 | 88 << 16 | 1,
        1000,
        300,
        13 << 32 | 12,
        2 << 32 | 1,
        0x0a62_2061,
        0,
    ];
    assert_eq!(
        words,
        [&head[..], &[1 << 62 | 1, 5, 3 << 60 | 0x3f24, u64::MAX]].concat()
    );
}

#[test]
fn an_event_is_unchanged_by_encoding_and_decoding() {
    let text = "cycles,branch-misses:k,cache-misses:u,r0,r5:u,rfffffffffffffff";
    for event in events(text).iter() {
        assert_eq!(Some(event::decode(event.code())), event.uniform());
    }
}
