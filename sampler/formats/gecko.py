"""The Gecko format, which Firefox Profiler opens: threads, timestamps, markers and libraries.

Its samples have no weight, so one that stands for several ticks becomes as many rows. Labels become interval
markers. Samples without a timestamp are laid end to end, on a track of their own.
"""

import json
import os
import re
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from stillframe.sampler import __version__
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.model import transform
from stillframe.sampler.model.data import Library, Marker, ProfileData, Table, Timed
from stillframe.sampler.model.frames import COLLECTION_MARKER, NO_FRAMES, Category, category_of
from stillframe.sampler.model.native import library_name

VERSION = 27  # the viewer upgrades it
MAX_ROWS = 10_000_000
_CATEGORIES = {  # in the order of Category
    "Application": "yellow",
    "Package": "blue",
    "Standard library": "green",
    "Other": "grey",
    "Native": "purple",
    "Garbage collection": "red",
}
_OTHER = Category.OTHER.value
_MAX_FIELDS = 256
_MAX_TRACKS = 64
_UNSAMPLED, _MARKERS, _MINOR, _UNTIMED, _TASKS = range(-4, 1)  # ids for the tracks that are not threads
_NAMES = {
    _UNSAMPLED: "Unsampled",
    _MARKERS: "Markers",
    _MINOR: "Other threads",
    _UNTIMED: "Without timestamps",
    _TASKS: "Suspended tasks",
}


def encode(profile: ProfileData) -> bytes:
    if profile.count_index != 0:
        raise ProfileError(f"the Gecko format cannot hold {profile.describe_types()}. Write .html or .speedscope.json.")
    if sum(max(values[0], 0) for values in profile.totals.values()) > MAX_ROWS:
        raise ProfileError(f"Firefox Profiler cannot show over {MAX_ROWS} samples. Write .html or .speedscope.json.")
    profile = transform.without_addresses(profile)
    interval = profile.period if profile.period and profile.value_types[profile.main].unit == "nanoseconds" else 10**6
    labels = [profile.labels_of(label_set) for label_set in range(len(profile.label_sets))]
    tracks: dict[tuple[str, int], _Track] = {}
    minor, is_cpu = _minor_threads(profile), profile.value_types[profile.main].name == "cpu"
    for sample in (*_with_made_up_times(profile, interval), *profile.timeline):
        of_sample = labels[sample.label_set]
        key = of_sample.get("pid", ""), _MINOR if sample.thread in minor else sample.thread
        if not sample.values[0]:  # unsampled time; a row carries its own CPU time, so even a little of that gets one
            ticks = profile.ticks_of(sample.values) or int(is_cpu and sample.values[profile.main] > 0)
            if not ticks:
                continue
            key, sample = (key[0], _UNSAMPLED), sample._replace(values=(ticks, *sample.values[1:]))
        if key not in tracks:
            tracks[key] = _Track(profile, interval, key[1], of_sample)
        tracks[key].add(sample, of_sample)
    ordered = sorted(tracks.values(), key=lambda track: -len(track.rows))
    if profile.markers or not ordered:
        ordered.insert(0, _Track(profile, interval, _MARKERS, {}))
        ordered[0].add_markers(profile.markers)

    meta = {
        "version": VERSION,
        "product": f"stillframe {__version__}",
        "stillframe": profile.facts.as_json(),
        "startTime": profile.start_time / 1e6,
        "shutdownTime": None,
        "interval": interval / 1e6,
        **dict.fromkeys(("stackwalk", "debug", "gcpoison", "asyncstack", "processType"), 0),
        "presymbolicated": True,
        "categories": [
            {"name": name, "color": color, "subcategories": ["Other"]} for name, color in _CATEGORIES.items()
        ],
        "markerSchema": [
            _schema("Labels", (key for each in labels for key in each if key != "pid"), []),
            _schema("Marker", (key for each in profile.markers for key in each.payload), ["timeline-overview"]),
        ],
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns"},
    }
    threads, libraries = [track.thread() for track in ordered], [*map(_library, _libraries_of(profile))]
    whole = {"meta": meta, "libs": libraries, "threads": threads, "processes": [], "pausedRanges": []}
    return json.dumps(whole, separators=(",", ":")).encode()


def _minor_threads(profile: ProfileData) -> set[int]:
    """A thread for each request would make hundreds of tracks, so minor threads among many share one track."""
    counts: Counter[int] = Counter()
    for sample in profile.timeline:
        counts[sample.thread] += sample.values[0]
    least = counts.total() / _MAX_TRACKS if len(counts) > _MAX_TRACKS else 0
    return {thread for thread, count in counts.items() if count < least and thread != _TASKS}


def _with_made_up_times(profile: ProfileData, interval: int) -> Iterator[Timed]:
    """The samples that have no timestamp, laid end to end. They end where the timeline begins, if there is one."""
    untimed = sorted(profile.untimed().items(), key=lambda item: item[0][::-1])
    time = profile.clock_start
    if profile.timeline:
        time = profile.timeline[0].time - interval * sum(values[0] for _, values in untimed)
    for (stack, label_set), values in untimed:
        yield Timed(time, _UNTIMED, stack, label_set, tuple(values))
        time += interval * max(values[0], 0)


def _field(key: str) -> str:
    """Prefixes a marker's key, because the viewer gives keys such as `type`, `stack` and `time` its own meaning."""
    return f"_{key}"


def _schema(name: str, keys: Iterable[str], places: list[str]) -> dict[str, object]:
    fields = [{"key": _field(key), "label": key, "format": "string", "searchable": True} for key in dict.fromkeys(keys)]
    return {"name": name, "display": ["marker-chart", "marker-table", *places], "data": fields[:_MAX_FIELDS]}


def _libraries_of(profile: ProfileData) -> list[Library]:
    """A profile that was read from a file knows only the libraries of its native frames, at their own addresses."""
    loaded = {each.path for each in profile.libraries}
    used = (Library(profile.strings[each.file], *each.native[1:]) for each in profile.locations if each.native)
    return [*profile.libraries, *dict.fromkeys(each for each in used if each.path not in loaded)]


def _library(library: Library) -> dict[str, object]:
    digits = library.build_id if re.fullmatch("(?:[0-9a-fA-F]{2})*", library.build_id) else ""  # a file may have any
    name, id_bytes = os.path.basename(library.path), bytes.fromhex(digits).ljust(16, b"\0")[:16]
    return {
        "start": library.start,
        "end": library.end,
        "offset": library.offset,
        "arch": os.uname().machine,
        "name": name,
        "path": library.path,
        "debugName": name,
        "debugPath": library.path,
        "breakpadId": uuid.UUID(bytes_le=id_bytes).hex.upper() + "0",
        "codeId": library.build_id,
    }


def _table(columns: str, rows: list[Any]) -> dict[str, object]:
    return {"schema": {column: index for index, column in enumerate(columns.split())}, "data": rows}


class _Track:
    """One of the viewer's threads. Each has its own tables of strings, frames and stacks."""

    def __init__(self, profile: ProfileData, interval: int, tid: int, labels: Mapping[str, str]) -> None:
        self.rows: list[tuple[int, float, int, int | None]] = []
        self._profile, self._interval, self._tid = profile, interval, tid
        self._pid = int(labels["pid"]) if labels.get("pid", "").isdecimal() else 0
        self._name = _NAMES.get(tid) or labels.get("thread_name")
        self._implied = ("pid", "thread_id", "thread_name") if tid > 0 else ("pid",)
        self._has_cpu = profile.value_types[profile.main] == ("cpu", "nanoseconds")
        self._strings = Table("")
        self._frames: dict[int, int] = {}
        self._stacks: dict[int, int] = {}
        self._stack_rows: list[tuple[int | None, int]] = []
        self._markers: list[list[Any]] = []
        self._run: tuple[int, list[Any]] | None = None  # the latest label set, and its marker

    def _time(self, time: int) -> float:
        return round((time - self._profile.clock_start) / 1e6, 4)

    def add(self, sample: Timed, labels: Mapping[str, str]) -> None:
        count, stack = sample.values[0], self._stack(sample.stack)
        if count <= 0:
            return
        share, rest = divmod(sample.values[self._profile.main], count)
        interval = (sample.thread != _UNTIMED and self._profile.tick_length(sample)) or self._interval
        for index in range(count):
            cpu = share + (index < rest) if self._has_cpu else None
            self.rows.append((stack, self._time(sample.time + index * interval), 0, cpu))
        start, end = self._time(sample.time), self._time(sample.time + count * interval)
        if self._run and self._run[0] == sample.label_set and start < self._run[1][2] + interval / 1e6:
            self._run[1][2] = end
        elif shown := {_field(key): value for key, value in labels.items() if key not in self._implied}:
            name = self._strings.intern(labels.get("endpoint") or "labels")
            self._run = sample.label_set, [name, start, end, 1, _OTHER, {"type": "Labels", **shown}]
            self._markers.append(self._run[1])
        else:
            self._run = None

    def add_markers(self, markers: list[Marker]) -> None:
        for name, start, end, payload in markers:
            fields = {_field(key): each if isinstance(each, str) else json.dumps(each) for key, each in payload.items()}
            times = [self._time(start), None, 0] if end is None else [self._time(start), self._time(end), 1]
            category = Category.COLLECTOR.value if name == COLLECTION_MARKER else _OTHER
            self._markers.append([self._strings.intern(name), *times, category, {"type": "Marker", **fields}])

    def _stack(self, stack: int) -> int:
        """The stack's row in this track's table. The empty stack gets a row only if a sample has it."""
        if stack not in self._stacks:
            new, stacks = [stack], self._profile.stacks
            while (caller := stacks[new[-1]][0]) and caller not in self._stacks:
                new.append(caller)
            for each in reversed(new):
                caller, location = stacks[each]
                self._stacks[each] = len(self._stack_rows)
                prefix = self._stacks[caller] if caller else None
                self._stack_rows.append((prefix, self._frames.setdefault(location, len(self._frames))))
        return self._stacks[stack]

    def _frame(self, location: int) -> tuple[object, ...]:
        function, file, line, first_line, native = self._profile.locations[location]
        name, path = self._profile.strings[function] or NO_FRAMES, self._profile.strings[file]
        place = f"in {library_name(path)}" if native else f"{path}:{first_line}"
        text = f"{name} ({place})" if path else name  # the viewer parses the library, or the file and line, from this
        category = category_of(name, path, bool(native)).value
        return self._strings.intern(text), not path, 0, None, line or None, None, category, 0

    def thread(self) -> dict[str, object]:
        frames = [*map(self._frame, self._frames)]
        self.rows.sort(key=lambda row: row[1])
        return {
            "name": self._name or f"Thread {self._tid}",
            "tid": self._tid,
            "pid": self._pid,
            "processType": "default",
            "registerTime": self.rows[0][1] if self.rows else 0,
            "unregisterTime": None,
            "samples": _table("stack time eventDelay threadCPUDelta", self.rows),
            "markers": _table("name startTime endTime phase category data", self._markers),
            "stackTable": _table("prefix frame", self._stack_rows),
            "frameTable": _table(
                "location relevantForJS innerWindowID implementation line column category subcategory", frames
            ),
            "stringTable": [*self._strings],
        }
