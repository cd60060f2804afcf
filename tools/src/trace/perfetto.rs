// SPDX-License-Identifier: GPL-2.0

//! Writes a trace in Perfetto's protobuf format, with a track for each CPU and the counts as
//! arguments of each slice.
//!
//! The structs declare only those messages and fields of `perfetto_trace.proto` that are written.

use super::format::Format;
use crate::{
    events::Labelled,
    module::log::{Body, Record},
    output::FORMAT_VERSION,
    text,
};
use prost::Message;
use std::{
    collections::HashSet,
    io::{self, Write},
};

/// A `Trace` message with a single packet. Concatenated protobuf messages merge, so a file is
/// written as a series of these.
#[derive(Message)]
struct Trace {
    #[prost(message, optional, tag = "1")]
    packet: Option<TracePacket>,
}

#[derive(Message)]
struct TracePacket {
    #[prost(uint64, optional, tag = "8")]
    timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "11")]
    track_event: Option<TrackEvent>,
    #[prost(message, optional, tag = "60")]
    track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    uuid: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(uint64, optional, tag = "5")]
    parent_uuid: Option<u64>,
    #[prost(int32, optional, tag = "11")]
    child_ordering: Option<i32>,
    #[prost(int32, optional, tag = "12")]
    sibling_order_rank: Option<i32>,
}

const EXPLICIT_ORDER: i32 = 3;

#[derive(Message)]
struct TrackEvent {
    #[prost(message, repeated, tag = "4")]
    debug_annotations: Vec<DebugAnnotation>,
    #[prost(int32, tag = "9")]
    kind: i32,
    #[prost(uint64, tag = "11")]
    track_uuid: u64,
    #[prost(string, tag = "23")]
    name: String,
}

const SLICE_BEGIN: i32 = 1;
const SLICE_END: i32 = 2;
const INSTANT: i32 = 3;

#[derive(Message)]
struct DebugAnnotation {
    #[prost(uint64, optional, tag = "3")]
    uint_value: Option<u64>,
    #[prost(string, optional, tag = "6")]
    string_value: Option<String>,
    #[prost(string, tag = "10")]
    name: String,
}

fn number(name: impl ToString, value: u64) -> DebugAnnotation {
    DebugAnnotation {
        name: name.to_string(),
        uint_value: Some(value),
        string_value: None,
    }
}

/// The UUID of the parent track. The CPUs' tracks are numbered from the next value.
const ROOT_TRACK: u64 = 1;

fn write(output: &mut dyn Write, packet: TracePacket) -> io::Result<()> {
    let packet = Some(TracePacket {
        trusted_packet_sequence_id: 1,
        ..packet
    });
    output.write_all(&Trace { packet }.encode_to_vec())
}

fn write_track(output: &mut dyn Write, track: TrackDescriptor) -> io::Result<()> {
    write(
        output,
        TracePacket {
            track_descriptor: Some(track),
            ..TracePacket::default()
        },
    )
}

fn write_event(
    output: &mut dyn Write,
    track_uuid: u64,
    time: u64,
    kind: i32,
    name: String,
    debug_annotations: Vec<DebugAnnotation>,
) -> io::Result<()> {
    let event = TrackEvent {
        debug_annotations,
        kind,
        track_uuid,
        name,
    };
    let packet = TracePacket {
        timestamp: Some(time),
        track_event: Some(event),
        ..TracePacket::default()
    };
    write(output, packet)
}

#[derive(Default)]
pub struct Perfetto {
    events: Vec<Labelled>,
    /// The CPUs whose track descriptors have been written.
    described: HashSet<u32>,
}

impl Perfetto {
    pub fn new(events: Vec<Labelled>) -> Self {
        Self {
            events,
            ..Self::default()
        }
    }
}

impl Format for Perfetto {
    fn begin(&mut self, output: &mut dyn Write) -> io::Result<()> {
        let name = format!("pmccount trace, version {FORMAT_VERSION}");
        write_track(
            output,
            TrackDescriptor {
                uuid: ROOT_TRACK,
                name,
                child_ordering: Some(EXPLICIT_ORDER),
                ..TrackDescriptor::default()
            },
        )
    }

    fn put(&mut self, output: &mut dyn Write, record: &Record) -> io::Result<()> {
        let track_uuid = ROOT_TRACK + 1 + u64::from(record.cpu);
        if self.described.insert(record.cpu) {
            let (name, sibling_order_rank) =
                (format!("CPU {}", record.cpu), Some(record.cpu as i32));
            write_track(
                output,
                TrackDescriptor {
                    uuid: track_uuid,
                    name,
                    parent_uuid: Some(ROOT_TRACK),
                    sibling_order_rank,
                    child_ordering: None,
                },
            )?;
        }
        let mut write_event = |time, kind, name, annotations| {
            write_event(output, track_uuid, time, kind, name, annotations)
        };
        let slice = match &record.body {
            Body::Slice(slice) => slice,
            Body::Dropped(count) => {
                return write_event(
                    record.time,
                    INSTANT,
                    "dropped".into(),
                    vec![number("slices", *count)],
                )
            }
        };
        let why = DebugAnnotation {
            name: "why".into(),
            string_value: Some(slice.why.into()),
            uint_value: None,
        };
        let counts = self
            .events
            .iter()
            .filter_map(|each| Some(number(each, slice.count(each.event)?)));
        let annotations = counts.chain([
            number("pid", slice.pid.into()),
            number("tid", slice.tid.into()),
            why,
        ]);
        write_event(
            record.time.saturating_sub(slice.ran),
            SLICE_BEGIN,
            text::escape(&slice.name),
            annotations.collect(),
        )?;
        write_event(record.time, SLICE_END, String::new(), Vec::new())
    }

    fn mark_invalid(&mut self, output: &mut dyn Write, time: u64, reason: &str) -> io::Result<()> {
        write_event(
            output,
            ROOT_TRACK,
            time,
            INSTANT,
            format!("invalid: {reason}"),
            Vec::new(),
        )
    }
}
