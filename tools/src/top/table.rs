// SPDX-License-Identifier: GPL-2.0

//! The table of `top`: the difference between two readings of a system-wide target.

use crate::{
    cli::Order,
    module::files::Row,
    text::{self, grouped},
};
use std::collections::HashMap;

/// Each column's heading, width and sort order. The last column takes the rest of the line.
pub const COLUMNS: [(&str, usize, Option<Order>); 8] = [
    ("PID", 7, Some(Order::Pid)),
    ("THR", 4, None),
    ("CYCLES", 15, Some(Order::Cycles)),
    ("%", 5, None),
    ("INSTRUCTIONS", 15, Some(Order::Instructions)),
    ("IPC", 5, Some(Order::Ipc)),
    ("SWITCH", 7, Some(Order::Switches)),
    ("NAME", 0, Some(Order::Name)),
];

fn cycles(row: &Row) -> u64 {
    row.counts[0]
}

fn instructions(row: &Row) -> Option<u64> {
    row.counts.get(1).copied()
}

fn ipc(row: &Row) -> Option<f64> {
    instructions(row)
        .filter(|_| cycles(row) != 0)
        .map(|count| count as f64 / cycles(row) as f64)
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
        ..row.clone()
    })
}

#[derive(Default)]
pub struct Table {
    /// The processes that ran during the interval.
    processes: Vec<Row>,
    /// The rows `total`, `idle` and `ended`, in that order.
    sums: Vec<Row>,
}

impl Table {
    pub fn between(before: &[Row], now: &[Row]) -> Self {
        let before: HashMap<_, _> = before.iter().map(|row| (&row.pid, row)).collect();
        // If a process's counts have gone down, its PID has been reused by a new process.
        let changes = now.iter().map(|row| {
            before
                .get(&row.pid)
                .and_then(|earlier| checked_sub(row, earlier))
                .unwrap_or_else(|| row.clone())
        });
        let (mut processes, mut sums): (Vec<_>, Vec<_>) =
            changes.partition(|row| row.pid.parse::<u32>().is_ok());
        processes.retain(|row| cycles(row) != 0);
        sums.reverse();
        // When a process ends, the module moves its lifetime counts to `ended`. This interval's
        // share is what remains of the total after the other rows are subtracted.
        if let [total, idle, ended] = &mut sums[..] {
            if let Some(rest) = processes
                .iter()
                .chain([&*idle])
                .try_fold(total.clone(), |rest, row| checked_sub(&rest, row))
            {
                (ended.counts, ended.switches) = (rest.counts, rest.switches);
            }
        }
        Self { processes, sums }
    }

    /// Sorts the processes: counts in descending order, and PIDs and names in ascending order.
    pub fn sort(&mut self, order: Order, reversed: bool) {
        self.processes.sort_by(|a, b| {
            let by_pid = (a.pid.len(), &a.pid).cmp(&(b.pid.len(), &b.pid));
            let ordering = match order {
                Order::Pid => by_pid,
                Order::Cycles => cycles(b).cmp(&cycles(a)),
                Order::Instructions => instructions(b).cmp(&instructions(a)),
                Order::Ipc => ipc(b).unwrap_or(0.0).total_cmp(&ipc(a).unwrap_or(0.0)),
                Order::Switches => b.switches.cmp(&a.switches),
                Order::Name => a.name.cmp(&b.name),
            };
            if reversed {
                ordering.reverse()
            } else {
                ordering
            }
            .then(by_pid)
        });
    }

    fn line(&self, row: &Row) -> String {
        let all = self.sums.first().map_or(0, cycles).max(1);
        let is_sum = row.pid.parse::<u32>().is_err();
        lay_out([
            row.pid.clone(),
            row.threads.to_string(),
            grouped(cycles(row)),
            format!("{:.1}", 100.0 * cycles(row) as f64 / all as f64),
            instructions(row).map_or("-".into(), grouped),
            ipc(row).map_or("-".into(), |ipc| format!("{ipc:.2}")),
            row.switches.to_string(),
            if is_sum {
                "-".into()
            } else {
                text::escape(&row.name)
            },
        ])
    }

    pub fn sums(&self) -> impl Iterator<Item = String> + '_ {
        self.sums.iter().map(|row| self.line(row))
    }

    pub fn processes(&self) -> impl ExactSizeIterator<Item = String> + '_ {
        self.processes.iter().map(|row| self.line(row))
    }
}

/// Pads each cell to its column's width, and joins the cells into a line.
pub fn lay_out(cells: [String; COLUMNS.len()]) -> String {
    let padded = cells
        .iter()
        .zip(COLUMNS)
        .map(|(cell, (_, width, _))| format!("{cell:>width$}"));
    padded.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(counts: &[(&str, u64, u64)]) -> Vec<Row> {
        let row = |&(pid, cycles, instructions): &(&str, u64, u64)| Row {
            pid: pid.into(),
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
        let now = rows(&[
            ("1", 50, 5),
            ("3", 20, 2),
            ("10", 30, 1),
            ("ended", 1000, 20),
            ("idle", 15, 1),
            ("total", 1115, 29),
        ]);
        let mut table = Table::between(&before, &now);
        assert_eq!(
            table.sums,
            rows(&[("total", 85, 7), ("idle", 5, 0), ("ended", 30, 4)])
        );
        for (order, reversed, first) in [
            (Order::Cycles, false, "10"),
            (Order::Ipc, false, "3"),
            (Order::Pid, false, "3"),
            (Order::Pid, true, "10"),
        ] {
            table.sort(order, reversed);
            assert_eq!(
                (table.processes.len(), &*table.processes[0].pid),
                (2, first)
            );
        }
    }
}
