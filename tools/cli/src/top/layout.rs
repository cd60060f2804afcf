// SPDX-License-Identifier: GPL-2.0

//! The columns of `top`, as text and as JSON.

use super::table::{count, ratio, Table};
use crate::{
    cli::{Grouping, Order},
    digits::grouped,
    module::files::Row,
    output::FORMAT_VERSION,
    text,
};
use serde_json::{json, Map, Value};

/// The least width of an event's column.
const EVENT_WIDTH: usize = 15;

/// One column's heading and width, and the order that sorts by it.
pub struct Column {
    pub heading: String,
    pub width: usize,
    pub order: Option<Order>,
}

pub struct Layout {
    by: Grouping,
    /// The names of the events. The last may be one that could not be counted.
    events: Vec<String>,
    pub columns: Vec<Column>,
}

impl Layout {
    pub fn new(by: Grouping, events: Vec<String>) -> Self {
        let column = |heading: &str, width, order| Column {
            heading: heading.into(),
            width,
            order,
        };
        let mut columns = match by {
            Grouping::Process => vec![column("PID", 7, Some(Order::Pid)), column("THR", 4, None)],
            Grouping::Program => vec![column("EXITS", 7, None), column("THR", 4, None)],
            Grouping::Cgroup => vec![column("ID", 7, Some(Order::Pid))],
        };
        for (index, event) in events.iter().enumerate() {
            let order = [Order::Cycles, Order::Instructions].get(index).copied();
            columns.push(column(
                &event.to_uppercase(),
                EVENT_WIDTH.max(event.len() + 1),
                order,
            ));
            columns.extend((index == 0).then(|| column("%", 5, None)));
        }
        if let [first, second, ..] = &events[..] {
            let is_ipc = first
                .strip_prefix("cycles")
                .is_some_and(|rest| second.strip_prefix("instructions") == Some(rest));
            columns.push(column(
                if is_ipc { "IPC" } else { "RATIO" },
                5,
                Some(Order::Ipc),
            ));
        }
        columns.extend([
            column("SWITCH", 7, Some(Order::Switches)),
            column("NAME", 0, Some(Order::Name)),
        ]);
        Self {
            by,
            events,
            columns,
        }
    }

    /// Pads each cell to its column's width, and joins the cells into a line.
    fn join<'a>(&self, cells: impl IntoIterator<Item = &'a String>) -> String {
        let padded = cells
            .into_iter()
            .zip(&self.columns)
            .map(|(cell, column)| format!("{cell:>0$}", column.width));
        padded.collect::<Vec<_>>().join(" ")
    }

    /// The names of the events of `table` that have never been seen to count.
    pub fn unproven(&self, table: &Table) -> Vec<&str> {
        table
            .unproven
            .iter()
            .map(|&index| &*self.events[index])
            .collect()
    }

    pub fn headings(&self) -> String {
        self.join(self.columns.iter().map(|column| &column.heading))
    }

    /// The line of one of the rows or sums of `table`.
    pub fn line(&self, table: &Table, row: &Row) -> String {
        let total = table
            .sums
            .first()
            .and_then(|total| count(total, 0))
            .unwrap_or(0)
            .max(1);
        let mut cells = vec![match self.by {
            Grouping::Program if !row.is_sum() => row.exits.to_string(),
            _ => row.id.clone(),
        }];
        cells.extend((self.by != Grouping::Cgroup).then(|| row.threads.to_string()));
        for index in 0..self.events.len() {
            cells.push(count(row, index).map_or("-".into(), grouped));
            let first = count(row, index).filter(|_| index == 0);
            cells.extend(first.map(|first| format!("{:.1}", 100.0 * first as f64 / total as f64)));
        }
        cells.extend(
            (self.events.len() > 1)
                .then(|| ratio(row).map_or("-".into(), |ratio| format!("{ratio:.2}"))),
        );
        cells.extend([row.switches.to_string(), name_of(row)]);
        self.join(&cells)
    }

    fn object(&self, row: &Row) -> Value {
        let counts: Map<_, _> = self
            .events
            .iter()
            .cloned()
            .zip(row.counts.iter().map(|&count| count.into()))
            .collect();
        let id = row.id.parse::<u64>().ok();
        let mut object = json!({
            "pid": id.filter(|_| self.by == Grouping::Process),
            "id": id.filter(|_| self.by == Grouping::Cgroup),
            "name": (!row.is_sum() || row.name != b"-").then(|| name_of(row)),
            "threads": (self.by != Grouping::Cgroup).then_some(row.threads),
            "exits": (self.by == Grouping::Program).then_some(row.exits),
            "switches": row.switches,
            "counts": counts,
        });
        object
            .as_object_mut()
            .into_iter()
            .for_each(|object| object.retain(|_, value| !value.is_null()));
        object
    }

    /// The whole of `table`, which covers this many `seconds`.
    pub fn json(&self, table: &Table, seconds: f64) -> Value {
        let rows: Vec<_> = table.rows.iter().map(|row| self.object(row)).collect();
        let mut object = json!({ "version": FORMAT_VERSION, "seconds": seconds, "unproven": self.unproven(table), "rows": rows });
        for sum in &table.sums {
            object[&sum.id] = self.object(sum);
        }
        object
    }
}

/// The name of a sum is the command's own text, and is escaped already.
fn name_of(row: &Row) -> String {
    match row.is_sum() {
        true => String::from_utf8_lossy(&row.name).into(),
        false => text::escape(&row.name),
    }
}
