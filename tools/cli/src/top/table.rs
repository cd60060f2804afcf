// SPDX-License-Identifier: GPL-2.0

//! The table of `top`: what has been counted in one interval.

use crate::cli::{Grouping, Order};
use itertools::Itertools;
use pmccount_client::{text, Caveat, CaveatCode, Measurement, Owner, Row};
use std::{
    cmp::Reverse,
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

/// The most programs that the row `ended` names.
const ENDED_NAMES: usize = 4;

/// The count of the event with this `index`, if there are that many and it has one.
pub fn count(row: &Row, index: usize) -> Option<u64> {
    row.counts.get(index)?.get()
}

/// The second event's count for each of the first's. By default that is instructions per cycle.
pub fn ratio(row: &Row) -> Option<f64> {
    let (first, second) = (count(row, 0).filter(|&first| first != 0)?, count(row, 1)?);
    Some(second as f64 / first as f64)
}

/// The word for a row that is a sum, and not of any one process, program, workload or cgroup.
pub fn name_of_sum(row: &Row) -> Option<&'static str> {
    match row.owner {
        Owner::Everything => Some("total"),
        Owner::Idle => Some("idle"),
        Owner::Ended => Some("ended"),
        Owner::Others => Some("others"),
        _ => None,
    }
}

pub struct Table {
    pub by: Grouping,
    /// The name of the workload or the cgroup whose processes these are, if they are not all the machine's.
    pub inside: Option<Vec<u8>>,
    /// The end of the interval, since 1970, and its length.
    pub time: Duration,
    pub seconds: f64,
    /// How many CPUs are online, if that is known.
    pub cpus: Option<usize>,
    /// What the screen shows in place of some rows' names.
    pub titles: BTreeMap<Owner, Vec<u8>>,
    /// Those that ran during the interval.
    pub rows: Vec<Row>,
    /// The rows `total` and `idle`, and then `ended` or `others` if the module has that.
    pub sums: Vec<Row>,
    pub caveats: Vec<Caveat>,
}

impl Table {
    pub fn of(mut interval: Measurement, by: Grouping) -> Self {
        let (mut sums, mut rows): (Vec<_>, Vec<_>) = interval
            .rows
            .into_iter()
            .partition(|row| name_of_sum(row).is_some());
        // When a process ends, the module moves its lifetime counts to `ended`. This interval's
        // share is what remains of the total after the other rows are subtracted.
        if let [total, idle, ended @ Row {
            owner: Owner::Ended,
            ..
        }] = &mut sums[..]
        {
            (ended.counts, ended.switches) = (total.counts.clone(), total.switches);
            (ended.clock, ended.wait) = (total.clock, total.wait);
            for row in rows.iter().chain([&*idle]) {
                ended.subtract(row);
            }
        }
        rows.retain(|row| row.counts.iter().any(|count| count.get().unwrap_or(0) != 0));
        // A count that is missing is shown as that.
        interval
            .caveats
            .retain(|caveat| !matches!(caveat.code, CaveatCode::NotKnown | CaveatCode::NoCounter));
        Self {
            by,
            inside: None,
            time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            cpus: None,
            titles: BTreeMap::new(),
            seconds: interval.duration.as_secs_f64(),
            rows,
            sums,
            caveats: interval.caveats,
        }
    }

    /// Names the row `ended` after the busiest of `programs` that had an exit in the same interval.
    pub fn name_ended(&mut self, mut programs: Self) {
        programs.rows.retain(|program| program.exits != 0);
        let first = programs
            .shown("", Order::Cycles, false)
            .into_iter()
            .take(ENDED_NAMES);
        let mut names = first
            .map(|program| text::escape_with(&program.name, ","))
            .join(", ");
        if programs.rows.len() > ENDED_NAMES {
            names += ", ...";
        }
        if let Some(ended) = self.sums.iter_mut().find(|sum| sum.owner == Owner::Ended) {
            ended.name = names.into();
        }
    }

    /// The rows that have `filter` in their names, in any letter case. Counts are in descending order, and
    /// IDs and names in ascending order.
    pub fn shown(&self, filter: &str, order: Order, reversed: bool) -> Vec<&Row> {
        let filter = filter.to_lowercase();
        let has_it = |name: &Vec<u8>| text::escape(name).to_lowercase().contains(&filter);
        let mut rows = self.rows.iter().collect_vec();
        if !filter.is_empty() {
            rows.retain(|row| has_it(&row.name) || self.titles.get(&row.owner).is_some_and(has_it));
        }
        rows.sort_by(|a, b| {
            let by_count = |of: fn(&Row) -> Option<u64>| Reverse(of(a)).cmp(&Reverse(of(b)));
            let ordering = match order {
                Order::Pid => a.id.cmp(&b.id),
                Order::Cpu => by_count(|row| Some(row.clock)),
                Order::Wait => by_count(|row| row.wait),
                Order::Cycles => by_count(|row| count(row, 0)),
                Order::Instructions => by_count(|row| count(row, 1)),
                Order::Ipc => ratio(b).unwrap_or(0.0).total_cmp(&ratio(a).unwrap_or(0.0)),
                Order::Switches => by_count(|row| Some(row.switches)),
                Order::Name => a.name.cmp(&b.name),
            };
            let ordering = if reversed {
                ordering.reverse()
            } else {
                ordering
            };
            ordering.then(a.id.cmp(&b.id))
        });
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pmccount_client::Count;

    fn reading(rows: &[(Owner, u64)]) -> Measurement {
        let row = |(owner, count): &(Owner, u64)| Row {
            id: if let Owner::Process { pid, .. } = owner {
                *pid
            } else {
                0
            },
            owner: owner.clone(),
            counts: vec![Count {
                value: Ok(*count),
                running: None,
                interrupts: [0; 2],
            }],
            ..Row::default()
        };
        Measurement {
            rows: rows.iter().map(row).collect(),
            ..Measurement::default()
        }
    }

    #[test]
    fn an_interval_adds_up_when_processes_end_and_numbers_are_reused() {
        use Owner::{Ended, Everything, Idle};
        let process = |pid, started| Owner::Process { pid, started };
        let before = reading(&[
            (Everything, 1030),
            (Idle, 10),
            (Ended, 0),
            (process(1, 0), 50),
            (process(2, 0), 900),
            (process(3, 0), 70),
        ]);
        // The new process 3 has counted more than the old one had.
        let now = reading(&[
            (Everything, 1175),
            (Idle, 15),
            (Ended, 1000),
            (process(1, 0), 50),
            (process(3, 1), 80),
            (process(10, 0), 30),
        ]);
        let table = Table::of(now.since(&before), Grouping::Process);
        assert_eq!(
            table.sums,
            reading(&[(Everything, 145), (Idle, 5), (Ended, 30)]).rows
        );
        for (order, reversed, first) in [
            (Order::Cycles, false, 3),
            (Order::Pid, false, 3),
            (Order::Pid, true, 10),
        ] {
            let rows = table.shown("", order, reversed);
            assert_eq!((rows.len(), rows[0].id), (2, first));
        }
    }
}
