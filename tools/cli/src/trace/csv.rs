// SPDX-License-Identifier: GPL-2.0

//! Writes a trace as CSV, with one row for each record.

use super::format::Format;
use crate::output::FORMAT_VERSION;
use pmccount_client::{
    events::Selected,
    log::{Body, Record},
    text,
};
use std::io::{self, Write};

pub struct Csv {
    pub events: Vec<Selected>,
}

fn write_row(output: &mut dyn Write, cells: impl IntoIterator<Item = String>) -> io::Result<()> {
    let mut writer = csv::WriterBuilder::new()
        .buffer_capacity(256)
        .from_writer(Vec::new());
    writer.write_record(cells)?;
    output.write_all(&writer.into_inner().map_err(|error| error.into_error())?)
}

impl Format for Csv {
    fn begin(&mut self, output: &mut dyn Write) -> io::Result<()> {
        let first = [
            "version", "time", "ran", "cpu", "pid", "tid", "comm", "why", "dropped",
        ]
        .map(String::from);
        write_row(
            output,
            first
                .into_iter()
                .chain(self.events.iter().map(Selected::to_string)),
        )
    }

    fn put(&mut self, output: &mut dyn Write, record: &Record) -> io::Result<()> {
        let (slice, dropped) = match &record.body {
            Body::Slice(slice) => (Some(slice), 0),
            Body::Dropped(count) => (None, *count),
        };
        let first = [
            Some(FORMAT_VERSION.to_string()),
            Some(record.time.to_string()),
            slice.map(|slice| slice.ran.to_string()),
            Some(record.cpu.to_string()),
            slice.map(|slice| slice.pid.to_string()),
            slice.map(|slice| slice.tid.to_string()),
            slice.map(|slice| text::escape(&slice.name)),
            Some(slice.map_or("dropped", |slice| slice.why).into()),
            Some(dropped.to_string()),
        ];
        let counts = self
            .events
            .iter()
            .map(|each| Some(slice?.count(each.hardware()?)?.to_string()));
        write_row(
            output,
            first
                .into_iter()
                .chain(counts)
                .map(Option::unwrap_or_default),
        )
    }

    fn mark_invalid(&mut self, output: &mut dyn Write, time: u64, reason: &str) -> io::Result<()> {
        let (version, time) = (FORMAT_VERSION.to_string(), time.to_string());
        let first = [&version, &time, "", "", "", "", reason, "invalid", "0"];
        let counts = self.events.iter().map(|_| "");
        write_row(output, first.into_iter().chain(counts).map(String::from))
    }
}
