// SPDX-License-Identifier: GPL-2.0

//! Spells events for `perf stat`, and adds up the lines that it prints for them.
//!
//! perf would give a bare name such as `cycles` to every PMU that has it, uncore PMUs included. So
//! each event is spelled out for each core PMU, with a `name` by which its line is found again.

use anyhow::{bail, Context, Result};
use pmccount_client::{
    abi::{
        core_name::CoreName,
        encoding::{Encoding, Kind},
        event::Event,
    },
    text,
};
use std::fmt;

/// The error when perf could not schedule an event, or had to multiplex it.
#[derive(Debug)]
pub struct NoFreeCounter;

impl fmt::Display for NoFreeCounter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("perf stat did not have a counter for each event throughout; stop other users of the counters, or give fewer events")
    }
}

impl std::error::Error for NoFreeCounter {}

/// What `event` is on the cores of `pmu`, or `None` if they don't have it.
fn kind_on(pmu: &str, event: &Event) -> Option<Kind> {
    let mut parts = event.parts();
    let part = parts.find(|part| part.cores == CoreName::ANY || part.cores.as_str() == pmu);
    part.map(|part| part.kind)
}

/// The name of the line for the event with the index `event`, on the PMU with the index `pmu`.
fn line_name(event: usize, pmu: usize) -> String {
    format!("line{event}_{pmu}")
}

/// The lines of perf's report: one for each event on each core PMU.
pub struct Lines<'a> {
    events: &'a [Event],
    pmus: &'a [String],
}

impl<'a> Lines<'a> {
    /// Fails if an event is for a kind of core that has no PMU of its own in perf.
    pub fn new(events: &'a [Event], pmus: &'a [String]) -> Result<Self> {
        for part in events.iter().flat_map(Event::parts) {
            if part.cores != CoreName::ANY && !pmus.iter().any(|pmu| pmu == part.cores.as_str()) {
                bail!("perf has no PMU called {}", part.cores);
            }
        }
        Ok(Self { events, pmus })
    }

    /// Returns the argument of perf's `-e`.
    pub fn argument(&self) -> String {
        let mut list = Vec::new();
        for (index, event) in self.events.iter().enumerate() {
            let levels = match (event.privilege.in_user(), event.privilege.in_kernel()) {
                (true, false) => "u",
                (false, true) => "k",
                _ => "",
            };
            for (pmu_index, pmu) in self.pmus.iter().enumerate() {
                // A PMU that lacks the event counts cycles instead. Only the running time of that
                // line is used, to show that the event's own lines missed none.
                let terms = match kind_on(pmu, event).unwrap_or(Encoding::CYCLES.kind) {
                    Kind::Raw(code) => {
                        format!("config={:#x},config1={:#x}", code.config(), code.config1())
                    }
                    generic => generic.to_string(),
                };
                let name = line_name(index, pmu_index);
                list.push(format!("{pmu}/{terms},name={name}/{levels}"));
            }
        }
        list.join(",")
    }

    /// Returns the count of each event, given the output of `perf stat -x ';'`. The separator is not
    /// a comma, because perf's decimal mark follows the locale.
    pub fn parse(&self, text: &str) -> Result<Vec<u64>> {
        let rows: Vec<Vec<_>> = text.lines().map(|line| line.split(';').collect()).collect();
        let count_of = |(index, event): (usize, &Event)| {
            let (mut sum, mut percent) = (0, 0);
            for (pmu_index, pmu) in self.pmus.iter().enumerate() {
                let name = line_name(index, pmu_index);
                let row = rows.iter().find(|row| row.len() >= 5 && row[2] == name);
                let row = row.with_context(|| format!("perf stat gave no count of {event}"))?;
                let count = match row[0] {
                    "<not supported>" => bail!("perf cannot count {event} here"),
                    "<not counted>" => continue,
                    count => count.parse::<u64>().with_context(|| {
                        format!("perf stat wrote {} for {event}", text::quoted(count))
                    })?,
                };
                sum += kind_on(pmu, event).map_or(0, |_| count);
                let whole_part = row[4].split(|mark: char| !mark.is_ascii_digit()).next();
                percent += whole_part
                    .and_then(|digits| digits.parse().ok())
                    .unwrap_or(0);
            }
            // The PMUs share the command's time between them. perf rounds each share down to a
            // whole percentage, so two thirds and one third are 66 and 33.
            match percent + self.pmus.len() > 100 {
                true => Ok(sum),
                false => Err(NoFreeCounter.into()),
            }
        };
        self.events.iter().enumerate().map(count_of).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pmccount_client::events::{Catalogue, Pmus, Selected};

    fn read(event: &str, pmus: &[&str], text: &str) -> Result<Vec<u64>> {
        let pmus: Vec<_> = pmus.iter().map(|&pmu| pmu.into()).collect();
        let catalogue = Catalogue::new(Pmus::new(Vec::new(), Vec::new()), || Ok(Vec::new()));
        let events: Vec<_> = catalogue
            .select(&[event], None)?
            .iter()
            .filter_map(Selected::hardware)
            .collect();
        Lines::new(&events, &pmus)?.parse(text)
    }

    #[test]
    fn any_decimal_mark_is_read() {
        for mark in [".", ",", "\u{66b}"] {
            let text = format!("# started\n\n5;;line0_0;9;100{mark}00;;\n;;;;;0{mark}5;x\n7;;line1_0;9;100{mark}00;1{mark}5;y\n");
            assert_eq!(read("cycles:u,r11", &["cpu"], &text).unwrap(), [5, 7]);
        }
    }

    #[test]
    fn two_kinds_of_core_share_the_time() {
        let read = |event, first: &str, percent| {
            let text = format!("{first};;\n6;;line0_1;9;{percent}.00;;");
            read(event, &["cpu_atom", "cpu_core"], &text)
        };
        let (two_thirds, never) = ("5;;line0_0;18;66.00", "<not counted>;;line0_0;0;0.00");
        assert_eq!(read("cycles", two_thirds, 33).unwrap(), [11]);
        assert_eq!(read("cpu_core/r11/", two_thirds, 33).unwrap(), [6]);
        assert_eq!(read("cpu_atom/r11/", never, 100).unwrap(), [0]);
        for (event, first) in [("cycles", two_thirds), ("cpu_atom/r11/", never)] {
            assert!(read(event, first, 32).unwrap_err().is::<NoFreeCounter>());
        }
    }

    #[test]
    fn a_count_of_part_of_the_time_is_no_count() {
        for (line, lacks_a_counter) in [
            ("7;;line0_0;9;99,99;;", true),
            ("<not counted>;;line0_0;0;0.00;;", true),
            ("", false),
            ("<not supported>;;line0_0;0;100.00;;", false),
            ("1.234;;line0_0;9;100.00;;", false),
        ] {
            let error = read("r11", &["cpu"], line).unwrap_err();
            assert_eq!(error.is::<NoFreeCounter>(), lacks_a_counter, "{line}");
        }
    }
}
