// SPDX-License-Identifier: GPL-2.0

//! Turns the module's records into rows.

use super::{plan::Plan, request::Request};
use crate::{
    abi::tally::Interrupt,
    events::{Software, Source},
    measurement::{Count, Missing, Owner, Row},
    module::Record,
    text::unescape,
};
use anyhow::Result;

/// Where a column's counts come from in one pass.
enum Origin {
    /// The record has it under this key, and perhaps the interrupts' parts under these.
    Hardware(String, Option<[String; 2]>),
    Software(Software),
    Nowhere(Missing),
}

/// Reads the columns of one pass.
#[derive(Default)]
pub(super) struct RowReader(Vec<Origin>);

/// The count of a software event that the kernel keeps for each thread or CPU.
fn software_count(event: Software, record: &Record<'_>) -> Option<u64> {
    let figure = |key| record.optional(key);
    match event {
        // The scheduler keeps no clock for its idle tasks.
        Software::Clock if record.first() == "idle" => None,
        Software::Clock => figure("clock"),
        Software::Faults => figure("page-faults"),
        Software::MinorFaults => {
            Some(figure("page-faults")?.saturating_sub(figure("major-faults")?))
        }
        Software::MajorFaults => figure("major-faults"),
        Software::Switches => figure("switches"),
        Software::Migrations => figure("migrations"),
        Software::Nothing => Some(0),
        Software::Duration | Software::UserTime | Software::SystemTime => None,
    }
}

impl RowReader {
    pub(super) fn new(request: &Request, plan: &Plan, pass: usize) -> Self {
        let origins = plan
            .columns
            .iter()
            .map(|column| match (&column.pass, column.event.source) {
                (Err(why), _) => Origin::Nowhere(why.clone()),
                (Ok(own), _) if *own != pass => Origin::Nowhere(Missing::NotRun),
                (_, Source::Software(event)) => Origin::Software(event),
                (_, Source::Hardware(event)) => {
                    let parts = Interrupt::ALL.map(|kind| format!("{event}{}", kind.suffix()));
                    Origin::Hardware(
                        event.to_string(),
                        request.splits_interrupts.then_some(parts),
                    )
                }
            });
        Self(origins.collect())
    }

    /// The module's key for each column that is a hardware event of this pass.
    pub(super) fn keys(&self) -> impl Iterator<Item = Option<&str>> {
        self.0.iter().map(|origin| match origin {
            Origin::Hardware(key, _) => Some(key.as_str()),
            _ => None,
        })
    }

    /// The row that `record` has for `owner`.
    pub(super) fn row(&self, owner: Owner, record: &Record<'_>) -> Result<Row> {
        let running = software_count(Software::Clock, record);
        let mut counts = Vec::with_capacity(self.0.len());
        for origin in &self.0 {
            let mut interrupts = [0; 2];
            let value = match origin {
                Origin::Nowhere(why) => Err(why.clone()),
                &Origin::Software(event) => software_count(event, record).ok_or(Missing::NotKnown),
                Origin::Hardware(key, _) if record.get(key) == Some("-") => {
                    Err(Missing::NotOnThisKind)
                }
                Origin::Hardware(key, parts) => {
                    if let Some([hard, soft]) = parts {
                        interrupts = [record.number(hard)?, record.number(soft)?];
                    }
                    Ok(record.number(key)?)
                }
            };
            counts.push(Count {
                running: if value.is_ok() { running } else { None },
                value,
                interrupts,
            });
        }
        let figure = |key| record.optional(key).unwrap_or(0);
        let is_sum = matches!(
            owner,
            Owner::Everything | Owner::Idle | Owner::Ended | Owner::Others
        );
        Ok(Row {
            owner,
            name: if is_sum {
                Vec::new()
            } else {
                unescape(record.last)
            },
            id: record
                .optional("local-tid")
                .or(record.first().parse().ok())
                .unwrap_or(0),
            cpus: usize::from(record.get("cpu").is_some()),
            threads: figure("threads"),
            exits: figure("exits"),
            switches: figure("switches"),
            clock: running.unwrap_or(0),
            wait: record.optional("wait"),
            counts,
        })
    }

    /// The row of a cgroup that the module knows nothing of.
    pub(super) fn unlisted(&self, owner: Owner) -> Row {
        let count = |origin: &Origin| match origin {
            Origin::Nowhere(why) => Count::missing(why.clone()),
            _ => Count::missing(Missing::NoCgroup),
        };
        Row {
            owner,
            counts: self.0.iter().map(count).collect(),
            ..Row::default()
        }
    }
}

/// The owner of a table's row that is one of the module's sums, or `None` for any other row.
pub(super) fn sum_in(record: &Record<'_>) -> Option<Owner> {
    match record.first() {
        "total" => Some(Owner::Everything),
        "idle" => Some(Owner::Idle),
        "ended" => Some(Owner::Ended),
        "others" => Some(Owner::Others),
        _ => None,
    }
}

/// The rows of one reading. Those that have the same owner are added up.
#[derive(Default)]
pub(super) struct Rows(Vec<Row>);

impl Rows {
    pub(super) fn add(&mut self, row: Row) {
        self.0.push(row);
    }

    pub(super) fn into_sorted(mut self) -> Vec<Row> {
        self.0.sort_by(|one, other| one.owner.cmp(&other.owner));
        self.0.dedup_by(|row, sum| {
            let is_same = row.owner == sum.owner;
            if is_same {
                sum.add(row);
            }
            is_same
        });
        self.0
    }
}
