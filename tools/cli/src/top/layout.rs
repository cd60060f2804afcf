// SPDX-License-Identifier: GPL-2.0

//! The columns of `top`, as text and as JSON.

use super::table::{count, name_of_sum, ratio, Table};
use crate::{
    cli::{Grouping, Order},
    digits::grouped,
    output::{with_caveats, without_nulls, FORMAT_VERSION},
    table::{self, left, right, Cell},
};
use pmccount_client::{text, CaveatCode, Row};
use serde_json::{json, Map, Value};

/// The least width of an event's column.
const EVENT_WIDTH: usize = 15;

/// One column's heading and least width, and the order that sorts by it.
struct Column {
    heading: String,
    width: usize,
    order: Option<Order>,
}

pub struct Layout {
    by: Grouping,
    /// The labels of the events. The last may be of one that could not be counted.
    events: Vec<String>,
    columns: Vec<Column>,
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
            if index == 0 {
                columns.push(column("%", 5, None));
            }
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

    /// The labels of the events that have the caveat `code` in `table`.
    fn events_with(&self, table: &Table, code: CaveatCode) -> Vec<&str> {
        let applies = |index| {
            table
                .caveats
                .iter()
                .any(|caveat| caveat.code == code && caveat.concerns_column(index))
        };
        (0..self.events.len())
            .filter(|&index| applies(index))
            .map(|index| &*self.events[index])
            .collect()
    }

    pub fn title(&self, table: &Table) -> String {
        let mut title = format!("pmccount top: counts of the last {:.2} s", table.seconds);
        for caveat in &table.caveats {
            title += &match caveat.code {
                CaveatCode::Unproven => {
                    format!(
                        "; unproven, so the zeros may be false: {}",
                        self.events_with(table, caveat.code).join(", ")
                    )
                }
                _ => format!("; {caveat}"),
            };
        }
        title
    }

    /// The text in each column for one of the rows or sums of `table`.
    fn texts(&self, table: &Table, row: &Row) -> Vec<String> {
        let total = table
            .sums
            .first()
            .and_then(|total| count(total, 0))
            .unwrap_or(0)
            .max(1);
        let or_dash = |text: Option<String>| text.unwrap_or("-".into());
        let first = if self.by == Grouping::Program {
            row.exits
        } else {
            row.id
        };
        let mut texts = vec![name_of_sum(row).map_or(first.to_string(), String::from)];
        if self.by != Grouping::Cgroup {
            texts.push(row.threads.to_string());
        }
        for index in 0..self.events.len() {
            texts.push(or_dash(count(row, index).map(grouped)));
            if index == 0 {
                texts.push(or_dash(count(row, 0).map(|first| {
                    format!("{:.1}", 100.0 * first as f64 / total as f64)
                })));
            }
        }
        if self.events.len() > 1 {
            texts.push(or_dash(ratio(row).map(|ratio| format!("{ratio:.2}"))));
        }
        texts.extend([row.switches.to_string(), or_dash(name_of(row))]);
        texts
    }

    /// The headings, and then a line for each of the sums of `table` and each of `rows`. The heading of the
    /// column with the order in `mark` starts with the text there.
    pub fn lines(&self, table: &Table, rows: &[Row], mark: Option<(Order, &str)>) -> Vec<String> {
        let heading = |column: &Column| match mark {
            Some((order, mark)) if column.order == Some(order) => {
                format!("{mark}{}", column.heading)
            }
            _ => column.heading.clone(),
        };
        let cells = |texts: Vec<String>| -> Vec<Cell> {
            let cell = |(text, column): (String, &Column)| match column.order {
                Some(Order::Name) => left(column.width, text),
                _ => right(column.width, text),
            };
            texts.into_iter().zip(&self.columns).map(cell).collect()
        };
        let rows = table
            .sums
            .iter()
            .chain(rows)
            .map(|row| self.texts(table, row));
        table::lines(
            [self.columns.iter().map(heading).collect()]
                .into_iter()
                .chain(rows)
                .map(cells)
                .collect(),
        )
    }

    fn object(&self, row: &Row) -> Value {
        let pair =
            |(index, label): (usize, &String)| Some((label.clone(), count(row, index)?.into()));
        let counts: Map<_, _> = self.events.iter().enumerate().filter_map(pair).collect();
        let id = name_of_sum(row).is_none().then_some(row.id);
        without_nulls(json!({
            "pid": id.filter(|_| self.by == Grouping::Process),
            "id": id.filter(|_| self.by == Grouping::Cgroup),
            "name": name_of(row),
            "threads": (self.by != Grouping::Cgroup).then_some(row.threads),
            "exits": (self.by == Grouping::Program).then_some(row.exits),
            "switches": row.switches,
            "counts": counts,
        }))
    }

    /// The whole of `table`.
    pub fn json(&self, table: &Table) -> Value {
        let rows: Vec<_> = table.rows.iter().map(|row| self.object(row)).collect();
        let unproven = self.events_with(table, CaveatCode::Unproven);
        let mut object = json!({ "version": FORMAT_VERSION, "seconds": table.seconds, "unproven": unproven, "rows": rows });
        for sum in &table.sums {
            object[name_of_sum(sum).unwrap_or_default()] = self.object(sum);
        }
        with_caveats(object, table.caveats.iter().map(|caveat| caveat.code))
    }
}

/// A sum may have no name. If it has one, that is the command's own text, and is escaped already.
fn name_of(row: &Row) -> Option<String> {
    match name_of_sum(row) {
        Some(_) if row.name.is_empty() => None,
        Some(_) => Some(String::from_utf8_lossy(&row.name).into()),
        None => Some(text::escape(&row.name)),
    }
}
