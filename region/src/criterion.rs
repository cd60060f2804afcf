// SPDX-License-Identifier: MIT

//! A measurement for Criterion.

use crate::{Counters, Counts};
use ::criterion::{
    measurement::{Measurement, ValueFormatter},
    Throughput,
};

/// Has Criterion count one event of the benchmark's thread, in place of time.
///
/// Criterion has no way to report an error, so this panics if a count can't be trusted.
pub struct Event {
    counters: Counters,
    /// The units of a count, of one for each byte, and of one for each element.
    units: [&'static str; 3],
}

impl Event {
    /// Starts to count the event with this `name`, as [`Counters::open`] does.
    pub fn open(name: &'static str) -> std::io::Result<Self> {
        let per = |unit| &*format!("{name}/{unit}").leak();
        Ok(Self {
            counters: Counters::open(&[name])?,
            units: [name, per("byte"), per("element")],
        })
    }
}

impl Measurement for Event {
    type Intermediate = Counts;
    type Value = u64;

    #[inline(always)]
    fn start(&self) -> Counts {
        self.counters.read().unwrap()
    }

    #[inline(always)]
    fn end(&self, start: Counts) -> u64 {
        let count = self.counters.read().unwrap().since(&start)[0];
        self.counters.check().unwrap();
        count
    }

    fn add(&self, one: &u64, other: &u64) -> u64 {
        one + other
    }

    fn zero(&self) -> u64 {
        0
    }

    fn to_f64(&self, count: &u64) -> f64 {
        *count as f64
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        self
    }
}

impl ValueFormatter for Event {
    fn scale_values(&self, _: f64, _: &mut [f64]) -> &'static str {
        self.units[0]
    }

    fn scale_throughputs(
        &self,
        _: f64,
        throughput: &Throughput,
        counts: &mut [f64],
    ) -> &'static str {
        let (amount, unit) = match *throughput {
            Throughput::Bits(bits) => (bits as f64 / 8.0, self.units[1]),
            Throughput::Bytes(bytes) | Throughput::BytesDecimal(bytes) => {
                (bytes as f64, self.units[1])
            }
            Throughput::Elements(elements) => (elements as f64, self.units[2]),
        };
        for count in counts {
            *count /= amount;
        }
        unit
    }

    fn scale_for_machines(&self, _: &mut [f64]) -> &'static str {
        self.units[0]
    }
}
