// SPDX-License-Identifier: GPL-2.0

//! `pmccount trace`, which saves the switch log to a file.

mod csv;
mod format;
mod perfetto;

use crate::{
    cli::{Trace, TraceFormat},
    digits::grouped,
    file::Opening,
    host::Host,
    output::{self, say, Output, CANNOT_WRITE},
};
use anyhow::{Context, Result};
use format::Format;
use pmccount_client::{
    events::Selected,
    log::{Body, Log, Record, Sink},
    process::{self, Ending, Launch, Role, Running, Signals},
    text::quoted,
    Meter, Request, Subject,
};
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
    fn open(options: &Trace, events: Vec<Selected>) -> Result<Self> {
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
        // The times of a task's switches tell much about it, such as the rhythm of someone's typing.
        let mut output = output::open(Some(&options.output), Opening::Private)?;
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

pub fn run(options: &Trace, host: Host) -> Result<Ending> {
    let (events, subject) = (
        options.events.of_hardware_or("cycles", host)?,
        &options.subject,
    );
    let counted = match &subject.pid[..] {
        _ if options.all => Subject::Machine,
        [] => Subject::Commands,
        processes => Subject::tasks(processes, &[])?,
    };
    if let Some(name) = subject.command.first() {
        process::find_program(name)?;
    }
    let module = host.connect_as_root()?;
    let log = Log::start(&module, options.size)?;
    let request = Request {
        subject: counted.clone(),
        mode: subject.mode,
        ..Request::new(events.clone())
    };
    let mut counting = Meter::new(&module, request)?.start()?;
    // Opening a FIFO can wait for ever, so signals are not caught before then.
    let writer = TraceWriter::open(options, events)?;
    let mut signals = Signals::catch(Role::of(
        &subject.command,
        matches!(counted, Subject::Commands),
    ))?;
    let reader = log.read_into(writer)?;
    let mut running = match &subject.command[..] {
        [] => Running::follow(counted.running_tasks().0, &[])?,
        words => Launch::new(words).start()?,
    };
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
    let result = counting.finish()?;
    if let Some(reason) = &result.flaw {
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
    for caveat in &result.caveats {
        say(caveat);
    }
    result.ensure_trusted()?;
    Ok(ending)
}
