"""The page's data about time: what each label set was doing, and the timeline with its marks."""

import json
from collections.abc import Mapping
from typing import Any

from stillframe.sampler.model.comments import stall_words
from stillframe.sampler.model.data import Marker, ProfileData, Table
from stillframe.sampler.model.frames import COLLECTION_MARKER
from stillframe.sampler.model.hangs import STALL_MARKER, StallPlace
from stillframe.sampler.model.splits import Cause, Kind, entry_of, worker_of
from stillframe.sampler.model.text import elided, printable

_STATE_KEYS = "state", "waits_for", "waits_on", "held_by"  # the labels that tell one part of a split from another
_HOLDER_WIDTH = 28


def causes_of(profile: ProfileData) -> dict[str, Any] | None:
    """What the page needs to split wall time as model/splits.py does, for whichever samples are in view."""
    if profile.value_types[profile.main].name != "wall" or "state" not in profile.label_keys():
        return None
    causes: Table[tuple[str | None, ...]] = Table(())
    rows = [{"words": Cause(Kind.COLLECTOR).words, "state": Kind.COLLECTOR, "filters": [("state", "running")]}]
    numbers, workers = [], []
    for labels in map(profile.labels_of, range(len(profile.label_sets))):
        numbers.append(causes.intern(tuple(map(labels.get, _STATE_KEYS))))
        workers.append(worker_of(labels))
        if len(rows) < len(causes):
            rows.append(_cause(labels))
    return {"causes": rows, "numbers": numbers, "workers": workers}


def _cause(labels: Mapping[str, str]) -> dict[str, Any]:
    entry = entry_of(labels)
    return {
        "words": entry.cause.words,
        "holder": entry.held_by and elided(entry.held_by, _HOLDER_WIDTH),
        "state": entry_of({"state": labels.get("state", "")}).cause.kind,
        "delegate": entry.delegate,
        "filters": [(key, labels.get(key) and printable(labels[key])) for key in _STATE_KEYS],
    }


def timeline_of(profile: ProfileData, first: int) -> dict[str, Any]:
    """The times of the markers, and of the page's samples from index `first` on, in microseconds since the start."""

    def since_start(time: int) -> int:
        return (time - profile.clock_start) // 1000

    def span(marker: Marker) -> tuple[int, int]:
        return since_start(marker.start), since_start(marker.end or marker.start)

    named = {COLLECTION_MARKER: _collection, STALL_MARKER: _stall}
    collections, stalls = (
        [(*span(each), printable(words(each.payload))) for each in profile.markers if each.name == name]
        for name, words in named.items()
    )
    return {
        "first": first,
        "period": profile.period / 1000 if profile.count_index == 0 else 1000,
        "times": [since_start(each.time) for each in profile.timeline],
        "lengths": [(each.values[0] - 1) * (profile.tick_length(each) or 0) // 1000 for each in profile.timeline],
        "markers": [
            (printable(each.name), *span(each), printable(json.dumps(each.payload)))
            for each in profile.markers
            if each.name not in named
        ],
        "collections": collections,
        "stalls": stalls,
    }


def _collection(payload: Mapping[str, Any]) -> str:
    details = (f"{key} {payload[key]}" for key in ("generation", "thread") if payload.get(key) is not None)
    return ", ".join(["Garbage collection", *details])


def _stall(payload: Mapping[str, Any]) -> str:
    """A user may add a marker of the same name, with any payload."""
    fields = {
        key: payload[key]
        for key, default in StallPlace._field_defaults.items()
        if type(payload.get(key)) is type(default)
    }
    return "Event loop stall" + f", {stall_words(StallPlace(**fields))}" * ("function" in fields)
