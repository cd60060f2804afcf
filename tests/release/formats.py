"""Decoders of the saved formats, written from the release's documentation.

They share no code with pmccount, and stand for the programs that users have written since.
"""

import csv
import json
import re
import struct

from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as perfetto

NAMED_EVENTS = "cycles instructions cache-references cache-misses branches branch-misses".split()
WHY = ("preempted", "slept", "exited")


def event_name(code):
    is_raw, no_user, no_kernel = (code >> bit & 1 for bit in (60, 61, 62))
    number = code & (1 << 60) - 1
    name = f"r{number:x}" if is_raw else NAMED_EVENTS[number]
    return name + ":k" * no_user + ":u" * no_kernel


def binary_log(data):
    """The records of trace.bin, with the keys that the text log uses."""
    assert data[:16] == b"PMCCOUNT" + struct.pack("<II", 1, 0), data[:16]
    records, at = [], 16
    while at < len(data):
        kind, length, cpu, time = struct.unpack_from("<HHIQ", data, at)
        assert 16 <= length <= len(data) - at, f"the record at {at} has length {length}"
        body, at = data[at : at + length], at + length
        record = {"time": time, "cpu": cpu}
        if kind == 1:
            ran, pid, tid, why, events, comm = struct.unpack_from("<QIIII16s", body, 16)
            record |= {"pid": pid, "tid": tid, "ran": ran, "why": WHY[why]}
            for index in range(events):
                code, count = struct.unpack_from("<QQ", body, 56 + 16 * index)
                record[event_name(code)] = count
            records.append(record | {"comm": comm.rstrip(b"\0").decode()})
        elif kind == 2:
            records.append(record | {"dropped": struct.unpack_from("<Q", body, 16)[0]})
    return records


def number_or_text(text):
    return int(text) if text.isdigit() else text


def text_log(data):
    """The records of the file `trace`."""
    records = []
    for line in data.decode().splitlines():
        fields, has_comm, comm = line.partition(" comm=")
        pairs = (field.split("=") for field in fields.split(" "))
        record = {key: number_or_text(value) for key, value in pairs}
        records.append(record | ({"comm": comm} if has_comm else {}))
    return records


def csv_trace(data):
    rows = csv.DictReader(data.decode().splitlines())
    return [{key: number_or_text(value) for key, value in row.items()} for row in rows]


def perfetto_trace(data):
    """The slices of a Perfetto trace, each with its arguments and the names of its tracks."""
    tracks, begun, slices = {}, {}, []
    for packet in perfetto.Trace.FromString(data).packet:
        event = packet.track_event
        if packet.HasField("track_descriptor"):
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor
        elif event.type == event.TYPE_SLICE_BEGIN:
            begun[event.track_uuid] = packet
        elif event.type == event.TYPE_SLICE_END:
            begin, track = begun.pop(event.track_uuid), tracks[event.track_uuid]
            slices.append(
                {
                    "group": tracks[track.parent_uuid].name,
                    "track": track.name,
                    "comm": begin.track_event.name,
                    "time": packet.timestamp,
                    "ran": packet.timestamp - begin.timestamp,
                }
                | {
                    note.name: getattr(note, note.WhichOneof("value"))
                    for note in begin.track_event.debug_annotations
                }
            )
    assert not begun, "a slice has no end"
    return slices


def json_lines(data):
    return [json.loads(line) for line in data.splitlines()]


def json_types(value, path=""):
    """The type of each value in a JSON document, as pairs of a path and a type's name."""
    if isinstance(value, dict):
        return {pair for key in value for pair in json_types(value[key], f"{path}/{key}")}
    if isinstance(value, list):
        items = (json_types(item, f"{path}/{index}") for index, item in enumerate(value))
        return {(path, "list")}.union(*items)
    return {(path, type(value).__name__)}


def layout(data):
    """The lines of a report, with N for each figure and single spaces between the words."""
    figure = r"(?<![\w.])(?<!version )\d+(?:,\d{3}(?!\d))*(\.\d+)?"
    text = re.sub(figure, lambda found: "N.N" if found[1] else "N", data.decode())
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]
