// SPDX-License-Identifier: GPL-2.0

//! The columns of `top`, as text and as JSON.

use super::{
    names::fitted,
    table::{count, name_of_sum, ratio, Table},
};
use crate::{
    cli::{Grouping, Order},
    digits::{abbreviated, grouped},
    output::{with_caveats, without_nulls, FORMAT_VERSION},
    serve::label_value,
    table::{self, left, right},
};
use console::measure_text_width;
use itertools::Itertools;
use pmccount_client::{text, workloads::SHORT_ID, CaveatCode, Owner, Row};
use serde_json::{json, Map, Value};

/// The least width of an event's column that has every digit.
const EVENT_WIDTH: usize = 15;

/// On a screen, counts are abbreviated if that is the only way to leave names this many columns.
const NAME_WIDTH: usize = 48;

/// What a column shows. The name comes after them all.
#[derive(Clone, Copy)]
enum Figure {
    Id,
    Exits,
    Threads,
    Cpu,
    Wait,
    /// The event with this index.
    Event(usize),
    Ratio,
    Switches,
}

impl Figure {
    fn order(self) -> Option<Order> {
        match self {
            Self::Id => Some(Order::Pid),
            Self::Cpu => Some(Order::Cpu),
            Self::Wait => Some(Order::Wait),
            Self::Event(0) => Some(Order::Cycles),
            Self::Event(1) => Some(Order::Instructions),
            Self::Ratio => Some(Order::Ipc),
            Self::Switches => Some(Order::Switches),
            Self::Exits | Self::Threads | Self::Event(_) => None,
        }
    }
}

/// How lines are to be laid out.
#[derive(Clone, Copy, Default)]
struct Style<'a> {
    is_abbreviated: bool,
    /// The order whose column's heading starts with a mark, and that mark.
    mark: Option<(Order, &'a str)>,
}

pub struct Layout<'a> {
    pub table: &'a Table,
    /// The labels of the events. The last may be of one that could not be counted.
    events: &'a [String],
    figures: Vec<Figure>,
}

impl<'a> Layout<'a> {
    pub fn new(table: &'a Table, events: &'a [String]) -> Self {
        let mut figures = match table.by {
            Grouping::Process => vec![Figure::Id, Figure::Threads],
            Grouping::Program => vec![Figure::Exits, Figure::Threads],
            Grouping::Workload => Vec::new(),
            Grouping::Cgroup => vec![Figure::Id],
        };
        figures.extend([Figure::Cpu, Figure::Wait]);
        figures.extend((0..events.len()).map(Figure::Event));
        if events.len() > 1 {
            figures.push(Figure::Ratio);
        }
        figures.push(Figure::Switches);
        Self {
            table,
            events,
            figures,
        }
    }

    /// The labels of the events that have the caveat `code`.
    fn events_with(&self, code: CaveatCode) -> Vec<&str> {
        let applies = |index| {
            let mut caveats = self.table.caveats.iter();
            caveats.any(|caveat| caveat.code == code && caveat.concerns_column(index))
        };
        (0..self.events.len())
            .filter(|&index| applies(index))
            .map(|index| &*self.events[index])
            .collect()
    }

    pub fn title(&self) -> String {
        let mut title = format!(
            "pmccount top: counts of the last {:.2} s",
            self.table.seconds
        );
        if let Some(cpus) = self.table.cpus {
            title += &format!(" on {cpus} CPU{}", if cpus == 1 { "" } else { "s" });
        }
        for caveat in &self.table.caveats {
            title += &match caveat.code {
                CaveatCode::Unproven => {
                    format!(
                        "; unproven, so the zeros may be false: {}",
                        self.events_with(caveat.code).join(", ")
                    )
                }
                _ => format!("; {caveat}"),
            };
        }
        if let Some(name) = &self.table.inside {
            title += &format!(", in {}", text::escape(name));
        }
        title
    }

    /// The heading of the column of `figure`, and its least width.
    fn heading(&self, figure: Figure, style: Style<'_>) -> (String, usize) {
        let is_ipc = |first: &str, second: &str| {
            let modifiers = first.strip_prefix("cycles");
            modifiers.is_some() && second.strip_prefix("instructions") == modifiers
        };
        let (heading, width) = match figure {
            Figure::Id if self.table.by == Grouping::Process => ("PID", 7),
            Figure::Id => ("ID", 7),
            Figure::Exits => ("EXITS", 7),
            Figure::Threads => ("THR", 4),
            Figure::Cpu => ("CPU%", 5),
            Figure::Wait => ("WAIT%", 6),
            Figure::Event(index) => {
                let mut heading = self.events[index].to_uppercase();
                if style.is_abbreviated {
                    heading = heading.replace("INSTRUCTIONS", "INSNS");
                }
                let least = if style.is_abbreviated { 6 } else { EVENT_WIDTH };
                let width = least.max(heading.len() + 1);
                return (heading, width);
            }
            Figure::Ratio if is_ipc(&self.events[0], &self.events[1]) => ("IPC", 5),
            Figure::Ratio => ("RATIO", 6),
            Figure::Switches => ("SWITCH", 7),
        };
        (heading.into(), width)
    }

    /// The text of `figure` in `row`, if it has one.
    fn text(&self, figure: Figure, row: &Row, style: Style<'_>) -> Option<String> {
        // The scheduler keeps no clock for its idle tasks.
        let percent = |nanoseconds: Option<u64>| {
            let whole = self.table.seconds * self.table.cpus? as f64 * 1e9;
            let share = nanoseconds.filter(|_| row.owner != Owner::Idle)? as f64 / whole;
            Some(format!("{:.1}", 100.0 * share))
        };
        match figure {
            Figure::Id => Some(name_of_sum(row).map_or(row.id.to_string(), String::from)),
            Figure::Exits => Some(name_of_sum(row).map_or(row.exits.to_string(), String::from)),
            Figure::Threads if self.table.inside.is_some() && row.owner == Owner::Everything => {
                None
            }
            Figure::Threads => Some(row.threads.to_string()),
            Figure::Cpu => percent(Some(row.clock)),
            Figure::Wait => percent(row.wait),
            Figure::Event(index) if style.is_abbreviated => count(row, index).map(abbreviated),
            Figure::Event(index) => count(row, index).map(grouped),
            Figure::Ratio => ratio(row).map(|ratio| format!("{ratio:.2}")),
            Figure::Switches if style.is_abbreviated => Some(abbreviated(row.switches)),
            Figure::Switches => Some(row.switches.to_string()),
        }
    }

    /// What the last column has for each of `rows`. Workloads that have one name get what tells them apart.
    fn names(&self, rows: &[&Row], uses_titles: bool) -> Vec<String> {
        let counts = rows.iter().map(|row| &row.name).counts();
        let name = |row: &&Row| match (
            &row.owner,
            self.table.titles.get(&row.owner),
            name_of_sum(row),
        ) {
            (_, Some(title), _) if uses_titles => text::escape(title),
            (_, _, Some(word)) if self.table.by == Grouping::Workload => format!("({word})"),
            (Owner::Workload(workload), ..) if counts[&row.name] > 1 => {
                let detail = workload
                    .container_id()
                    .map_or(&workload.cgroup[..], |id| &id[..SHORT_ID]);
                format!("{} ({})", text::escape(&row.name), text::escape(detail))
            }
            _ => name_of(row).unwrap_or("-".into()),
        };
        rows.iter().map(name).collect()
    }

    /// The headings, and then a line for each of `rows`, which have these `names`.
    fn lines(&self, rows: &[&Row], names: &[String], style: Style<'_>) -> Vec<String> {
        let marked = |heading: String, order| match style.mark {
            Some((own, mark)) if order == Some(own) => format!("{mark}{heading}"),
            _ => heading,
        };
        let (mut lines, mut widths) = (vec![Vec::new()], Vec::new());
        for &figure in &self.figures {
            let (heading, width) = self.heading(figure, style);
            lines[0].push(right(width, marked(heading, figure.order())));
            widths.push(width);
        }
        lines[0].push(left(0, marked("NAME".into(), Some(Order::Name))));
        for (row, name) in rows.iter().zip(names) {
            let texts = self
                .figures
                .iter()
                .map(|&figure| self.text(figure, row, style));
            let cells = texts
                .zip(&widths)
                .map(|(text, &width)| right(width, text.unwrap_or("-".into())));
            lines.push(cells.chain([left(0, name)]).collect());
        }
        table::lines(lines)
    }

    /// The headings, the sums and `rows`, with every digit and whole names.
    pub fn plain_lines(&self, rows: &[&Row]) -> Vec<String> {
        let rows = self
            .table
            .sums
            .iter()
            .chain(rows.iter().copied())
            .collect_vec();
        self.lines(&rows, &self.names(&rows, false), Style::default())
    }

    /// The same for a screen that is `width` columns wide.
    pub fn fitted_lines(&self, rows: &[&Row], width: usize, mark: (Order, &str)) -> Vec<String> {
        let rows = self
            .table
            .sums
            .iter()
            .chain(rows.iter().copied())
            .collect_vec();
        let names = self.names(&rows, true);
        let room = |style| {
            let headings = &self.lines(&rows, &names, style)[0];
            width.saturating_sub(measure_text_width(
                headings.trim_end_matches("NAME").trim_end_matches(mark.1),
            ))
        };
        let mut style = Style {
            is_abbreviated: false,
            mark: Some(mark),
        };
        style.is_abbreviated = room(style) < NAME_WIDTH;
        self.lines(&rows, &fitted(&names, room(style)), style)
    }

    fn object(&self, row: &Row) -> Value {
        let pair =
            |(index, label): (usize, &String)| Some((label.clone(), count(row, index)?.into()));
        let counts: Map<_, _> = self.events.iter().enumerate().filter_map(pair).collect();
        let (id, by) = (name_of_sum(row).is_none().then_some(row.id), self.table.by);
        let seconds = |nanoseconds: Option<u64>| {
            Some(nanoseconds.filter(|_| row.owner != Owner::Idle)? as f64 / 1e9)
        };
        let (mut labels, mut cgroup) = (None, None);
        if let Owner::Workload(workload) = &row.owner {
            cgroup = Some(text::escape(&workload.cgroup));
            // These are to join with those of `serve`.
            let pairs = workload.labels.iter();
            labels =
                Some(Map::from_iter(pairs.map(|(key, value)| {
                    (key.to_string(), label_value(value).into())
                })));
        }
        without_nulls(json!({
            "pid": id.filter(|_| by == Grouping::Process),
            "id": id.filter(|_| by == Grouping::Cgroup),
            "name": name_of(row),
            "labels": labels,
        "cgroup": cgroup,
            "threads": matches!(by, Grouping::Process | Grouping::Program).then_some(row.threads),
            "exits": (by == Grouping::Program).then_some(row.exits),
            "switches": row.switches,
            "cpu_seconds": seconds(Some(row.clock)),
            "wait_seconds": seconds(row.wait),
            "counts": counts,
        }))
    }

    /// The table, with these of its `rows`.
    pub fn json(&self, rows: &[&Row]) -> Value {
        let mut object = without_nulls(json!({
            "version": FORMAT_VERSION,
            "time": self.table.time.as_millis() as f64 / 1e3,
            "seconds": self.table.seconds,
            "cpus": self.table.cpus,
            "unproven": self.events_with(CaveatCode::Unproven),
            "rows": rows.iter().map(|row| self.object(row)).collect_vec(),
        }));
        for sum in &self.table.sums {
            object[name_of_sum(sum).unwrap_or_default()] = self.object(sum);
        }
        with_caveats(object, self.table.caveats.iter().map(|caveat| caveat.code))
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
