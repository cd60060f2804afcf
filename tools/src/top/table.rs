// SPDX-License-Identifier: GPL-2.0

//! What each process has done from one reading of all tasks to the next.

use crate::{
    cli::Order,
    module::files::Row,
    text::{self, grouped},
};
use std::collections::HashMap;

/// Each column's heading and width, and the order that goes with it. The last takes what is left.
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

/// `row` less `other`, unless it has less of something.
fn minus(row: &Row, other: &Row) -> Option<Row> {
    let counts = row
        .counts
        .iter()
        .zip(&other.counts)
        .map(|(count, less)| count.checked_sub(*less));
    Some(Row {
        counts: counts.collect::<Option<_>>()?,
        switches: row.switches.checked_sub(other.switches)?,
        ..row.clone()
    })
}

#[derive(Default)]
pub struct Table {
    /// Those that have run.
    processes: Vec<Row>,
    /// The total, idle, and the tasks that have ended meanwhile.
    sums: Vec<Row>,
}

impl Table {
    pub fn between(before: &[Row], now: &[Row]) -> Self {
        let before: HashMap<_, _> = before.iter().map(|row| (&row.pid, row)).collect();
        // A process with less than before is a new one with the same number.
        let changes = now.iter().map(|row| {
            before
                .get(&row.pid)
                .and_then(|earlier| minus(row, earlier))
                .unwrap_or_else(|| row.clone())
        });
        let (mut processes, mut sums): (Vec<_>, Vec<_>) =
            changes.partition(|row| row.pid.parse::<u32>().is_ok());
        processes.retain(|row| cycles(row) != 0);
        sums.reverse();
        // The module's row of ended tasks has gained their whole lives, not just this interval.
        if let [total, idle, ended] = &mut sums[..] {
            if let Some(rest) = processes
                .iter()
                .chain([&*idle])
                .try_fold(total.clone(), |rest, row| minus(&rest, row))
            {
                (ended.counts, ended.switches) = (rest.counts, rest.switches);
            }
        }
        Self { processes, sums }
    }

    /// Sorts the processes: numbers with the greatest first, PIDs and names with the least.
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

/// A line with these cells.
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
