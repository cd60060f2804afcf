// SPDX-License-Identifier: GPL-2.0

//! The table of `top`: the difference between two readings of a system-wide target.

use crate::{
    cli::{Grouping, Order},
    module::files::Row,
    text,
};
use std::{cmp::Reverse, collections::HashMap};

/// The most programs that the row `ended` names.
const ENDED_NAMES: usize = 4;

/// The count of the event with this `index`, if there are that many.
pub fn count(row: &Row, index: usize) -> Option<u64> {
    row.counts.get(index).copied()
}

/// The second event's count for each of the first's. By default that is instructions per cycle.
pub fn ratio(row: &Row) -> Option<f64> {
    let (first, second) = (count(row, 0).filter(|&first| first != 0)?, count(row, 1)?);
    Some(second as f64 / first as f64)
}

/// Subtracts the counts of `other` from `row`. Returns `None` if any result would be negative.
fn checked_sub(row: &Row, other: &Row) -> Option<Row> {
    let counts = row
        .counts
        .iter()
        .zip(&other.counts)
        .map(|(count, earlier)| count.checked_sub(*earlier));
    Some(Row {
        counts: counts.collect::<Option<_>>()?,
        switches: row.switches.checked_sub(other.switches)?,
        exits: row.exits.checked_sub(other.exits)?,
        ..row.clone()
    })
}

/// What stays the same in a row from one reading to the next, and is the same in no other row.
fn identity(row: &Row, by: Grouping) -> (&str, u64, &[u8]) {
    match by {
        Grouping::Program if !row.is_sum() => ("", 0, &row.name),
        _ => (&row.id, row.started, &[]),
    }
}

#[derive(Default)]
pub struct Table {
    /// The processes, programs or cgroups that ran during the interval.
    pub rows: Vec<Row>,
    /// The rows `total` and `idle`, and then `ended` or `others` if the module has that.
    pub sums: Vec<Row>,
    /// The indexes of the events that have never been seen to count.
    pub unproven: Vec<usize>,
}

impl Table {
    pub fn between(before: &[Row], now: &[Row], by: Grouping) -> Self {
        let before: HashMap<_, _> = before.iter().map(|row| (identity(row, by), row)).collect();
        let change_of = |row| {
            before
                .get(&identity(row, by))
                .and_then(|earlier| checked_sub(row, earlier))
        };
        let changes = now
            .iter()
            .map(|row| change_of(row).unwrap_or_else(|| row.clone()));
        let (mut sums, mut rows): (Vec<_>, Vec<_>) = changes.partition(Row::is_sum);
        rows.retain(|row| row.counts.iter().any(|&count| count != 0));
        sums.reverse();
        // When a process ends, the module moves its lifetime counts to `ended`. This interval's
        // share is what remains of the total after the other rows are subtracted.
        if let (Grouping::Process, [total, idle, ended]) = (by, &mut sums[..]) {
            let mut others = rows.iter().chain([&*idle]);
            if let Some(rest) = others.try_fold(total.clone(), |rest, row| checked_sub(&rest, row))
            {
                (ended.counts, ended.switches) = (rest.counts, rest.switches);
            }
        }
        Self {
            rows,
            sums,
            unproven: Vec::new(),
        }
    }

    /// Names the row `ended` after the busiest of `programs` that had an exit in the same interval.
    pub fn name_ended(&mut self, mut programs: Self) {
        programs.rows.retain(|program| program.exits != 0);
        programs.sort(Order::Cycles, false);
        let names = programs
            .rows
            .iter()
            .take(ENDED_NAMES)
            .map(|program| text::escape_with(&program.name, ","));
        let names: Vec<_> = names
            .chain((programs.rows.len() > ENDED_NAMES).then(|| "...".into()))
            .collect();
        if let Some(ended) = self.sums.get_mut(2).filter(|_| !names.is_empty()) {
            ended.name = names.join(", ").into();
        }
    }

    /// Sorts the rows: counts in descending order, and IDs and names in ascending order.
    pub fn sort(&mut self, order: Order, reversed: bool) {
        self.rows.sort_by(|a, b| {
            let by_id = (a.id.len(), &a.id).cmp(&(b.id.len(), &b.id));
            let by_count = |of: fn(&Row) -> Option<u64>| Reverse(of(a)).cmp(&Reverse(of(b)));
            let ordering = match order {
                Order::Pid => by_id,
                Order::Cycles => by_count(|row| count(row, 0)),
                Order::Instructions => by_count(|row| count(row, 1)),
                Order::Ipc => ratio(b).unwrap_or(0.0).total_cmp(&ratio(a).unwrap_or(0.0)),
                Order::Switches => by_count(|row| Some(row.switches)),
                Order::Name => a.name.cmp(&b.name),
            };
            if reversed {
                ordering.reverse()
            } else {
                ordering
            }
            .then(by_id)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(counts: &[(&str, u64, u64)]) -> Vec<Row> {
        let row = |&(pid, cycles, instructions): &(&str, u64, u64)| Row {
            id: pid.into(),
            counts: vec![cycles, instructions],
            ..Row::default()
        };
        counts.iter().map(row).collect()
    }

    #[test]
    fn an_interval_adds_up_when_processes_end_and_numbers_are_reused() {
        let before = rows(&[
            ("1", 50, 5),
            ("2", 900, 9),
            ("3", 70, 7),
            ("ended", 0, 0),
            ("idle", 10, 1),
            ("total", 1030, 22),
        ]);
        let mut now = rows(&[
            ("1", 50, 5),
            ("3", 80, 8),
            ("10", 30, 1),
            ("ended", 1000, 20),
            ("idle", 15, 1),
            ("total", 1175, 35),
        ]);
        // The new process 3 has counted more than the old one had.
        now[1].started = 1;
        let mut table = Table::between(&before, &now, Grouping::Process);
        assert_eq!(
            table.sums,
            rows(&[("total", 145, 13), ("idle", 5, 0), ("ended", 30, 4)])
        );
        for (order, reversed, first) in [
            (Order::Cycles, false, "3"),
            (Order::Ipc, false, "3"),
            (Order::Pid, false, "3"),
            (Order::Pid, true, "10"),
        ] {
            table.sort(order, reversed);
            assert_eq!((table.rows.len(), &*table.rows[0].id), (2, first));
        }
    }
}
