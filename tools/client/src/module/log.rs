// SPDX-License-Identifier: GPL-2.0

//! Turns the switch log on, and reads it in the format of `trace.bin`.

use super::connection::Module;
use crate::abi::{
    event::Event,
    record::{SwitchReason, BINARY_HEADER, DROPPED_KIND, SLICE_KIND},
};
use anyhow::{anyhow, ensure, Context, Result};
use std::{
    io::BufRead,
    thread::{self, JoinHandle},
    time::Duration,
};

/// How long the reader sleeps when the log is empty. The scheduler, which writes it, can wake nobody.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// One entry of the log.
#[derive(Debug, PartialEq)]
pub struct Record {
    /// The CPU that it is of.
    pub cpu: u32,
    /// When the slice ended. For dropped slices, it is when the last slice before them ended.
    pub time: u64,
    /// What has happened.
    pub body: Body,
}

/// What a record tells of.
#[derive(Debug, PartialEq)]
pub enum Body {
    /// A thread has been switched out.
    Slice(Slice),
    /// This many slices have found the ring buffer full.
    Dropped(u64),
}

/// The time from a thread's switch in to its switch out.
#[derive(Debug, PartialEq)]
pub struct Slice {
    /// Its length in nanoseconds.
    pub ran: u64,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// `preempted`, `slept` or `exited`.
    pub why: &'static str,
    /// The thread's name.
    pub name: Vec<u8>,
    counts: Vec<(u64, u64)>,
}

impl Slice {
    /// The count of `event` in this slice, if the thread's targets have that event.
    pub fn count(&self, event: Event) -> Option<u64> {
        self.counts
            .iter()
            .find(|(code, _)| *code == event.code())
            .map(|&(_, count)| count)
    }
}

/// The unread bytes of a record, from which little-endian fields are parsed in order.
struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (field, rest) = self
            .0
            .split_first_chunk()
            .context("a record of the log is cut short")?;
        self.0 = rest;
        Ok(*field)
    }

    fn read_u32(&mut self) -> Result<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn read_u64(&mut self) -> Result<u64> {
        self.take().map(u64::from_le_bytes)
    }

    fn slice(&mut self) -> Result<Slice> {
        let (ran, pid, tid, why, events) = (
            self.read_u64()?,
            self.read_u32()?,
            self.read_u32()?,
            self.read_u32()?,
            self.read_u32()?,
        );
        Ok(Slice {
            ran,
            pid,
            tid,
            why: SwitchReason::ALL
                .get(why as usize)
                .map_or("unknown", |why| why.name()),
            name: self
                .take::<16>()?
                .into_iter()
                .take_while(|&byte| byte != 0)
                .collect(),
            counts: (0..events)
                .map(|_| Ok((self.read_u64()?, self.read_u64()?)))
                .collect::<Result<_>>()?,
        })
    }
}

/// A consumer of the log's records. It runs on the thread that reads the log.
pub trait Sink: Send + 'static {
    /// Takes the next record. An error ends the reading.
    fn put(&mut self, record: &Record) -> Result<()>;
}

fn read_all(mut source: impl BufRead, sink: &mut impl Sink) -> Result<()> {
    let mut bytes = vec![0; BINARY_HEADER.len()];
    source.read_exact(&mut bytes)?;
    ensure!(
        bytes == BINARY_HEADER,
        "the module's log is of another version; install a module and a command of one release"
    );
    while !source.fill_buf()?.is_empty() {
        let mut start = [0; 4];
        source.read_exact(&mut start)?;
        let [kind, length] = [0, 2].map(|at| u16::from_le_bytes([start[at], start[at + 1]]));
        bytes.resize(usize::from(length).saturating_sub(start.len()), 0);
        source.read_exact(&mut bytes)?;
        let mut fields = Fields(&bytes);
        let (cpu, time) = (fields.read_u32()?, fields.read_u64()?);
        let body = match kind {
            SLICE_KIND => Body::Slice(fields.slice()?),
            DROPPED_KIND => Body::Dropped(fields.read_u64()?),
            _ => continue,
        };
        sink.put(&Record { cpu, time, body })?;
    }
    Ok(())
}

/// Passes each record of the log to `sink`, until the log is off and empty.
fn follow(module: &Module, sink: &mut impl Sink) -> Result<()> {
    loop {
        let reply = module.exchange("show trace.bin")?;
        let Some(records) = reply.strip_prefix(b" more\n") else {
            return Ok(());
        };
        read_all(records, sink)?;
        if records == BINARY_HEADER {
            thread::sleep(POLL_INTERVAL);
        }
    }
}

/// The switch log, which records the targets that are added after it starts. Dropping this turns
/// the log off.
pub struct Log(Module);

/// A [`Log`], and the thread that is reading it into a sink.
pub struct LogReader<S>(Log, JoinHandle<Result<S>>);

impl Log {
    /// Turns the log on, with a ring buffer of `kib` KiB for each CPU.
    pub fn start(module: &Module, kib: u32) -> Result<Self> {
        module.send(&format!("trace on owned=1 size={kib}"))?;
        Ok(Self(module.clone()))
    }

    /// Starts a thread that passes each record to `sink` as it arrives.
    pub fn read_into<S: Sink>(self, mut sink: S) -> Result<LogReader<S>> {
        let module = self.0.clone();
        let thread =
            thread::Builder::new().spawn(move || follow(&module, &mut sink).map(|()| sink))?;
        Ok(LogReader(self, thread))
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        _ = self.0.send("trace off");
    }
}

impl<S> LogReader<S> {
    /// Whether the reading thread has stopped. While the log is on, only an error stops it.
    pub fn has_failed(&self) -> bool {
        self.1.is_finished()
    }

    /// Turns the log off, waits until the sink has received the last record, and returns the sink.
    pub fn finish(self) -> Result<S> {
        drop(self.0);
        self.1
            .join()
            .map_err(|_| anyhow!("the reader of the log crashed"))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Sink for Vec<(u32, u64, u64)> {
        fn put(&mut self, record: &Record) -> Result<()> {
            if let Body::Dropped(count) = record.body {
                self.push((record.cpu, record.time, count));
            }
            Ok(())
        }
    }

    #[test]
    fn a_record_of_an_unknown_kind_is_skipped_and_a_truncated_one_is_an_error() {
        let record = |kind| {
            [
                &[kind, 0, 24, 0, 3, 0, 0, 0][..],
                &7u64.to_le_bytes(),
                &9u64.to_le_bytes(),
            ]
            .concat()
        };
        let log = [&BINARY_HEADER[..], &record(99), &record(2)].concat();
        let mut drops = Vec::new();
        read_all(&log[..], &mut drops).unwrap();
        assert_eq!(drops, [(3, 7, 9)]);
        assert!(read_all(&log[..log.len() - 1], &mut drops).is_err());
        assert!(read_all(&[&BINARY_HEADER[..], &record(1)].concat()[..], &mut drops).is_err());
    }
}
