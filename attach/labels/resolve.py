"""Automatic labels: plans from the libraries' entries, and labels from what those plans found."""

import re
from collections.abc import Collection, Iterable

from stillframe.attach.cpython.stacks import Labels
from stillframe.attach.labels.plans import PROFILE_LABELS, Action, Kind, Plan, parse_path
from stillframe.attach.labels.sources import LIBRARIES, Source

_SOURCES = [(library.name, source) for library in LIBRARIES for source in library.sources]
_KEYS = {f"\0{index}": entry for index, entry in enumerate(_SOURCES)}
_TRACE = ("trace_id", "span_id", "span_name")
_BOTH_IDS = "trace_and_span_id"
_IDS = {  # an id of 0 is none
    "trace_id": re.compile("(?!0{32})[0-9a-f]{32}"),
    "span_id": re.compile("(?!0{16})[0-9a-f]{16}"),
    _BOTH_IDS: re.compile("(?!0{32})[0-9a-f]{48}"),
}
_EXPLICIT, _AUTOMATIC, _PREFIX = "explicit", "automatic", "prefix"
_WAITERS_FOLLOWED = 3
_GROUPS = ("endpoint", "task_name", "awaited_by", "started")

REQUEST_LABELS = {"endpoint", "task_name", _BOTH_IDS, *_TRACE}
TASK_LABELS = {"task_name", "awaited_by"}
# When a request began, by the wall clock or the monotonic one. Only `dump` asks, and takes them off again.
START_LABELS = {"started", "started_monotonic"}
START_MARK = "\0"


def plans_for(explicit: Iterable[Plan], labels: Collection[str], profile_labels: bool = True) -> list[Plan]:
    """All that the helper runs, best first: the user's own, `profile_labels`, and the automatic `labels`."""
    automatic = [
        Plan(source.action, key, parse_path(source.path), _GROUPS.index(label) + 1 if label in _GROUPS else 0)
        for key, (_, source) in _KEYS.items()
        if (label := source.label) in labels
    ]
    borrowing = [plan for plan in automatic if plan.action == Action.BORROW]
    own = [plan for plan in automatic if plan.action != Action.BORROW]
    in_frames = [plan for plan in own if plan.steps[0].kind == Kind.FRAME]
    return [*explicit, *[PROFILE_LABELS] * profile_labels, *own, *(borrowing + in_frames) * _WAITERS_FOLLOWED]


def keys_of(labels: Collection[str]) -> list[str]:
    """Under which the helper reports these labels, whether they are explicit or automatic."""
    return [*labels, *(key for key, (_, source) in _KEYS.items() if source.label in labels)]


Found = tuple[str, str, str]  # its origin (a tracer's name, or one of three words above), the label and the value


def _meaning(library: str, source: Source) -> tuple[str, str]:
    """The origin and the label of what it finds."""
    label = source.label
    if label in _TRACE or label == _BOTH_IDS:
        return library, label
    return (
        (_PREFIX, label)
        if source.action == Action.GATHER
        else (_AUTOMATIC, START_MARK * (label in START_LABELS) + label)
    )


_MEANINGS = {
    key: (entry[0], *_meaning(*entry), entry[1].format, _IDS.get(entry[1].label)) for key, entry in _KEYS.items()
}


class Resolver:
    def __init__(self) -> None:
        self._understood: set[str] = set()
        self._misread: set[str] = set()

    def misread_libraries(self) -> set[str]:
        """Those whose objects have never had the shape that we expect."""
        return self._misread - self._understood

    def interpret(self, key: str, text: str | None) -> Found | None:
        """One key and value from the helper. A `text` of None marks a path that broke."""
        if key not in _MEANINGS:
            return (_EXPLICIT, key, text) if key and text is not None else None
        library, origin, label, to_value, valid = _MEANINGS[key]
        if text is None:
            self._misread.add(library)
            return None
        self._understood.add(library)
        value = to_value(text)
        return None if valid and not valid.fullmatch(value) else (origin, label, value)


def merge(found: Iterable[Found | None]) -> Labels:
    """A sample's labels, from what its plans found in their order."""
    origins: dict[str, dict[str, str]] = {_AUTOMATIC: {}, _EXPLICIT: {}}
    prefix = ""
    for origin, label, value in filter(None, found):
        if origin == _PREFIX:
            prefix = value + prefix
        elif label == _BOTH_IDS and origin != _EXPLICIT:
            origins[origin] = {"trace_id": value[:32], "span_id": value[32:]}
        elif origin in origins:
            origins[origin].setdefault(label, value)
        else:
            origins[origin] = {label: value}
    labels, explicit = origins.pop(_AUTOMATIC), origins.pop(_EXPLICIT)
    if prefix and "endpoint" in labels:
        labels["endpoint"] = prefix + labels["endpoint"]
    # Ids and name must be of one span, so all come from the first tracer that has a trace.
    for trace in origins.values():
        if "trace_id" in trace:
            labels |= trace
            break
    return tuple((labels | explicit).items())
