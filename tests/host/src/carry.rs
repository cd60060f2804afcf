// SPDX-License-Identifier: GPL-2.0

use crate::{
    for_all,
    pmu::carry::{Carried, Carry, Mark, NmiFlag, Reading, Width},
};
use proptest::{collection::vec, prelude::*};
use std::cell::Cell;

/// A counter, the handler that reloads it, and the truth in a plain wide integer.
struct Rig {
    bits: u32,
    period: u64,
    register: Cell<u64>,
    truth: Cell<u128>,
    carry: Carry,
    flag: NmiFlag,
}

impl Rig {
    fn new(bits: u32, period: u64) -> Self {
        let rig = Self {
            bits,
            period,
            register: Cell::new(0),
            truth: Cell::new(0),
            carry: Carry::default(),
            flag: NmiFlag::default(),
        };
        rig.handle_overflow();
        rig
    }

    fn count(&self, events: u64) {
        let next = (u128::from(self.register.get()) + u128::from(events)) % (1 << self.bits);
        self.register.set(next as u64);
        self.truth.set(self.truth.get() + u128::from(events));
    }

    fn tick(&self) {
        self.carry
            .absorb(Width::of(self.bits), Reading(self.register.get()));
    }

    fn handle_overflow(&self) {
        self.tick();
        let preload = Width::of(self.bits).preload(self.period);
        self.register.set(preload.0);
        self.carry.reloaded(preload);
    }

    fn total(&self) -> u64 {
        self.carry
            .total(Width::of(self.bits), false, || Reading(self.register.get()))
    }
}

#[test]
fn the_total_is_right_for_any_width_period_and_order_of_handling() {
    let steps = vec((any::<u64>(), 0..3u8), 1..60);
    for_all(
        (32..=64u32, 1..=1u64 << 31, steps),
        |(bits, period, steps)| {
            let rig = Rig::new(bits, period);
            for (events, handling) in steps {
                // Anything short of a whole wrap may pass before the handler or the tick comes.
                rig.count(events >> (64 - bits) >> 1);
                assert_eq!(rig.total(), rig.truth.get() as u64);
                rig.count(events >> (64 - bits) >> 1);
                assert_eq!(rig.total(), rig.truth.get() as u64);
                match handling {
                    0 => rig.tick(),
                    _ => rig.handle_overflow(),
                }
                assert_eq!(rig.total(), rig.truth.get() as u64);
            }
        },
    );
}

/// The rig, with an NMI before each load whose bit is set in `nmis`.
struct Interrupted<'a> {
    rig: &'a Rig,
    nmis: Cell<u32>,
}

impl Interrupted<'_> {
    fn step(&self) {
        self.rig.count(3);
        if self.nmis.replace(self.nmis.get() >> 1) & 1 != 0 {
            self.rig.count(self.rig.period);
            self.rig.handle_overflow();
            self.rig.flag.raise();
        }
    }
}

impl Carried for Interrupted<'_> {
    fn count(&self) -> u64 {
        self.step();
        self.rig.carry.count()
    }

    fn anchor(&self) -> Reading {
        self.step();
        self.rig.carry.anchor()
    }
}

#[test]
fn an_nmi_between_any_two_loads_is_counted_once() {
    for (bits, nmis) in [32, 40, 48]
        .into_iter()
        .flat_map(|bits| (0..1 << 12).map(move |nmis| (bits, nmis)))
    {
        let rig = Rig::new(bits, 999);
        rig.count(100);
        rig.tick();
        let reader = Interrupted {
            rig: &rig,
            nmis: Cell::new(nmis),
        };
        let mut truth_when_read = 0;
        let total = reader.total(Width::of(bits), true, || {
            reader.step();
            truth_when_read = rig.truth.get();
            Reading(rig.register.get())
        });
        assert_eq!(u128::from(total), truth_when_read, "NMIs at {nmis:b}");
    }
}

#[test]
fn a_late_nmi_that_only_reloads_the_counter_is_noticed() {
    for comes_first in [false, true] {
        let (rig, mut is_due) = (Rig::new(48, 1 << 47), true);
        rig.count((1 << 47) + 5);
        rig.tick();
        let total = rig.carry.total(Width::of(48), true, || {
            let before = rig.register.get();
            if std::mem::take(&mut is_due) {
                rig.handle_overflow();
            }
            Reading(if comes_first {
                rig.register.get()
            } else {
                before
            })
        });
        assert_eq!(total, (1 << 47) + 5);
    }
}

#[test]
fn laps_that_nmis_have_torn_add_up_to_the_truth() {
    let mut torn = 0;
    for (bits, nmis) in [32, 48]
        .map(|bits| (0..1 << 12).map(move |nmis| (bits, nmis)))
        .into_iter()
        .flatten()
    {
        let (rig, mark) = (Rig::new(bits, 999), Mark::default());
        let reader = Interrupted {
            rig: &rig,
            nmis: Cell::new(nmis),
        };
        let (charged, truth_when_read, laps_off) = (Cell::new(0u64), Cell::new(0), Cell::new(0));
        let take_delta = |retries| {
            let total = reader.total(Width::of(bits), retries, || {
                reader.step();
                truth_when_read.set(rig.truth.get());
                Reading(rig.register.get())
            });
            charged.set(charged.get().wrapping_add(mark.advance(total)));
            laps_off.set(laps_off.get() + u32::from(u128::from(total) != truth_when_read.get()));
        };
        take_delta(false);
        if rig.flag.is_raised() {
            rig.flag.lower();
            take_delta(true);
        }
        assert_eq!(
            u128::from(charged.get()),
            truth_when_read.get(),
            "NMIs at {nmis:b}"
        );
        torn += laps_off.get();
    }
    assert!(torn > 1000);
}

#[test]
fn a_handler_that_adds_the_value_after_the_wrap_reports_56000_for_700000() {
    let rig = Rig::new(48, 999);
    let (skid, mut naive) = (87, 0);
    while rig.truth.get() < 700_000 {
        rig.count(999 + skid);
        naive += rig.register.get();
        rig.handle_overflow();
    }
    assert_eq!((naive / 1000, rig.total() / 1000), (56, 700));
}

#[test]
fn a_preload_is_the_negated_period() {
    assert_eq!(Width::of(48).preload(999), Reading(0xffff_ffff_fc19));
    assert_eq!(Width::of(32).preload(1 << 31), Reading(0x8000_0000));
    assert!(!Width::of(40).has_wrapped(Reading(0xff_ffff_ffff)));
    assert!(Width::of(40).has_wrapped(Reading(0x7f_ffff_ffff)));
}
