"""Decoders of the saved formats, written from the documentation of version 1.

They share no code with pmccount, and stand for the programs that users have written.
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


def text_report(data):
    """The count of each label in the text of `stat -o`."""
    header, _, body = data.decode().partition("\n")
    assert header == "# pmccount stat, version 1"
    rows = re.findall(r" ([\d,]+) {6}(\S+)", body)
    return [{label: int(count.replace(",", ""))} for count, label in rows]


def csv_report(data, leading=0):
    """The same for `stat -x ';' -o`, with `leading` columns for an interval and a thread."""
    header, *lines = data.decode().splitlines()
    assert header == "# pmccount stat, version 1"
    rows = (line.split(";")[leading:] for line in lines if not line.startswith("#"))
    return [{row[2]: int(row[0])} for row in rows if row[0].isdigit()]


def json_report(data):
    """The same for `stat --json`."""
    lines = json_lines(data)
    assert all(line["version"] == 1 and line["valid"] for line in lines)
    return [{line["event"]: line["count"]} for line in lines]


def text_comparison(data):
    """The count in user mode on which `compare` found both tools to agree."""
    event, count = re.search(r"(\S+) +pmccount .*\n +user +([\d,]+) +\2 ", data.decode()).groups()
    return [{event: int(count.replace(",", ""))}]


def json_comparison(data):
    """The same for `compare --json`."""
    report = json.loads(data)
    assert report["version"] == 1 and report["agree"]
    return [{event["event"]: event["user"]["pmccount"]} for event in report["events"]]
