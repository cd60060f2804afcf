// SPDX-License-Identifier: GPL-2.0

//! Writes a trace in Perfetto's protobuf format, with a track for each CPU and the counts as
//! arguments of each slice. The numbers of the fields are those of `perfetto_trace.proto`.

use super::format::Format;
use crate::output::FORMAT_VERSION;
use pmccount_client::{
    events::Selected,
    log::{Body, Record},
    text,
};
use quick_protobuf::{errors::Result, Writer};
use std::{
    collections::HashSet,
    io::{self, Write},
};

// Trace
const PACKET: u32 = 1;
// TracePacket
const TIMESTAMP: u32 = 8;
const SEQUENCE_ID: u32 = 10;
const TRACK_EVENT: u32 = 11;
const TRACK_DESCRIPTOR: u32 = 60;
// TrackDescriptor
const UUID: u32 = 1;
const TRACK_NAME: u32 = 2;
const PARENT_UUID: u32 = 5;
const CHILD_ORDERING: u32 = 11;
const SIBLING_ORDER_RANK: u32 = 12;
// TrackEvent
const ANNOTATION: u32 = 4;
const EVENT_TYPE: u32 = 9;
const TRACK_UUID: u32 = 11;
const EVENT_NAME: u32 = 23;
// DebugAnnotation
const UINT_VALUE: u32 = 3;
const STRING_VALUE: u32 = 6;
const ANNOTATION_NAME: u32 = 10;

const EXPLICIT_ORDER: u64 = 3;
const SLICE_BEGIN: u64 = 1;
const SLICE_END: u64 = 2;
const INSTANT: u64 = 3;

/// The UUID of the parent track. The CPUs' tracks are numbered from the next value.
const ROOT_TRACK: u64 = 1;

/// A field's value. A message is its fields, each with its number.
enum Value {
    Number(u64),
    Text(String),
    Message(Vec<Field>),
}

type Field = (u32, Value);

use Value::{Message, Number, Text};

fn encode(fields: &[Field]) -> Result<Vec<u8>> {
    const HAS_LENGTH: u32 = 2;
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes);
    for (number, value) in fields {
        let tag = number << 3;
        match value {
            Number(value) => writer.write_with_tag(tag, |to| to.write_uint64(*value)),
            Text(text) => writer.write_with_tag(tag | HAS_LENGTH, |to| to.write_string(text)),
            Message(inner) => {
                writer.write_with_tag(tag | HAS_LENGTH, |to| to.write_bytes(&encode(inner)?))
            }
        }?;
    }
    Ok(bytes)
}

/// Writes a `Trace` message with a single packet. Concatenated messages merge, so a file is a series of
/// these.
fn write_packet(output: &mut dyn Write, mut packet: Vec<Field>) -> io::Result<()> {
    packet.push((SEQUENCE_ID, Number(1)));
    output.write_all(&encode(&[(PACKET, Message(packet))]).map_err(io::Error::other)?)
}

fn annotation(name: impl ToString, value: Value) -> Field {
    let field = match value {
        Number(_) => UINT_VALUE,
        _ => STRING_VALUE,
    };
    let name = (ANNOTATION_NAME, Text(name.to_string()));
    (ANNOTATION, Message(vec![(field, value), name]))
}

/// Writes an event of `kind`, which has the further fields `event`.
fn write_event(
    output: &mut dyn Write,
    (track, time): (u64, u64),
    kind: u64,
    mut event: Vec<Field>,
) -> io::Result<()> {
    event.extend([(EVENT_TYPE, Number(kind)), (TRACK_UUID, Number(track))]);
    let packet = vec![(TIMESTAMP, Number(time)), (TRACK_EVENT, Message(event))];
    write_packet(output, packet)
}

#[derive(Default)]
pub struct Perfetto {
    events: Vec<Selected>,
    /// The CPUs whose track descriptors have been written.
    described: HashSet<u32>,
}

impl Perfetto {
    pub fn new(events: Vec<Selected>) -> Self {
        Self {
            events,
            ..Self::default()
        }
    }
}

impl Format for Perfetto {
    fn begin(&mut self, output: &mut dyn Write) -> io::Result<()> {
        let name = format!("pmccount trace, version {FORMAT_VERSION}");
        let track = vec![
            (UUID, Number(ROOT_TRACK)),
            (TRACK_NAME, Text(name)),
            (CHILD_ORDERING, Number(EXPLICIT_ORDER)),
        ];
        write_packet(output, vec![(TRACK_DESCRIPTOR, Message(track))])
    }

    fn put(&mut self, output: &mut dyn Write, record: &Record) -> io::Result<()> {
        let track = ROOT_TRACK + 1 + u64::from(record.cpu);
        if self.described.insert(record.cpu) {
            let descriptor = vec![
                (UUID, Number(track)),
                (TRACK_NAME, Text(format!("CPU {}", record.cpu))),
                (PARENT_UUID, Number(ROOT_TRACK)),
                (SIBLING_ORDER_RANK, Number(record.cpu.into())),
            ];
            write_packet(output, vec![(TRACK_DESCRIPTOR, Message(descriptor))])?;
        }
        let slice = match &record.body {
            Body::Slice(slice) => slice,
            Body::Dropped(count) => {
                let name = (EVENT_NAME, Text("dropped".into()));
                let fields = vec![name, annotation("slices", Number(*count))];
                return write_event(output, (track, record.time), INSTANT, fields);
            }
        };
        let mut fields = vec![(EVENT_NAME, Text(text::escape(&slice.name)))];
        for each in &self.events {
            if let Some(count) = each.hardware().and_then(|event| slice.count(event)) {
                fields.push(annotation(each, Number(count)));
            }
        }
        fields.extend([
            annotation("pid", Number(slice.pid.into())),
            annotation("tid", Number(slice.tid.into())),
            annotation("why", Text(slice.why.into())),
        ]);
        let began = record.time.saturating_sub(slice.ran);
        write_event(output, (track, began), SLICE_BEGIN, fields)?;
        write_event(output, (track, record.time), SLICE_END, Vec::new())
    }

    fn mark_invalid(&mut self, output: &mut dyn Write, time: u64, reason: &str) -> io::Result<()> {
        let name = (EVENT_NAME, Text(format!("invalid: {reason}")));
        write_event(output, (ROOT_TRACK, time), INSTANT, vec![name])
    }
}
