// SPDX-License-Identifier: GPL-2.0

//! `pmccount trace`, which saves the switch log to a file.

mod csv;
mod format;
mod perfetto;

use crate::{
    abi::event::Event,
    cli::{Trace, TraceFormat},
    digits::grouped,
    events::Labelled,
    module::{
        files::untrusted,
        log::{Body, Log, Record, Sink},
        Module, Scope,
    },
    output::{self, say, Output, CANNOT_WRITE},
    process::{self, Ending, Role, Running, Signals},
    text::quoted,
};
use anyhow::{Context, Result};
use format::Format;
use std::{
    io::Write,
    time::{Duration, Instant},
};

/// Writes the log's records to the output, and counts them for the final message.
struct TraceWriter {
    format: Box<dyn Format>,
    output: Output,
    slices: u64,
    dropped: u64,
    /// The time of the last record.
    time: u64,
}

impl TraceWriter {
    fn open(options: &Trace, events: Vec<Labelled>) -> Result<Self> {
        let is_perfetto = options
            .output
            .extension()
            .is_some_and(|extension| extension == "pftrace" || extension == "perfetto-trace");
        let mut format: Box<dyn Format> = match (options.format, is_perfetto) {
            (Some(TraceFormat::Perfetto), _) | (None, true) => {
                Box::new(perfetto::Perfetto::new(events))
            }
            (Some(TraceFormat::Csv), _) | (None, false) => Box::new(csv::Csv { events }),
        };
        let mut output = output::open(Some(&options.output))?;
        format
            .begin(&mut output)
            .and_then(|()| output.flush())
            .context(CANNOT_WRITE)?;
        Ok(Self {
            format,
            output,
            slices: 0,
            dropped: 0,
            time: 0,
        })
    }
}

impl Sink for TraceWriter {
    fn put(&mut self, record: &Record) -> Result<()> {
        self.time = record.time;
        match record.body {
            Body::Slice(_) => self.slices += 1,
            Body::Dropped(count) => self.dropped += count,
        }
        self.format
            .put(&mut self.output, record)
            .context(CANNOT_WRITE)
    }
}

pub fn run(options: &Trace) -> Result<Ending> {
    let events = options
        .events
        .given()?
        .unwrap_or(vec![Event::CYCLES.into()]);
    let (subject, processes) = (
        &options.subject,
        process::processes_of(&options.subject.pid)?,
    );
    subject
        .command
        .first()
        .map(|name| process::find_program(name))
        .transpose()?;
    let module = Module::open_as_root()?;
    let log = Log::start(&module, options.size)?;
    let scopes = if options.all {
        vec![Scope::All]
    } else {
        Scope::each(&processes)
    };
    let targets = scopes
        .into_iter()
        .map(|scope| module.add_labelled(scope, &events, subject.mode.into()));
    let targets = targets.collect::<Result<Vec<_>>>()?;
    // Opening a FIFO can wait for ever, so signals are not caught before then.
    let writer = TraceWriter::open(options, events)?;
    let mut signals = Signals::catch(Role::of(
        &subject.command,
        processes.is_empty() && !options.all,
    ))?;
    let reader = log.read_into(writer)?;

    let mut running = Running::start(&subject.command, &processes)?;
    if subject.command.is_empty() {
        say("logging switches; press Ctrl-C to stop");
    }
    let ending = loop {
        match signals.wait(&mut running, Some(Instant::now() + Duration::from_secs(1)))? {
            Some(ending) => break ending,
            // A command is left to finish even if the output has failed.
            None if subject.command.is_empty() && reader.has_failed() => break Ending::TROUBLE,
            None => {}
        }
    };
    let mut writer = reader.finish()?;
    let flaw = module.check_targets(&targets)?;
    if let Some(reason) = &flaw {
        writer
            .format
            .mark_invalid(&mut writer.output, writer.time, reason)
            .context(CANNOT_WRITE)?;
    }
    writer.output.flush().context(CANNOT_WRITE)?;
    say(format_args!(
        "wrote {} slices to {}",
        grouped(writer.slices),
        quoted(&options.output)
    ));
    if writer.dropped != 0 {
        say(format_args!(
            "{} more were dropped, and the trace marks where; give a larger --size",
            grouped(writer.dropped)
        ));
    }
    flaw.map_or(Ok(ending), |reason| Err(untrusted(&reason)))
}
