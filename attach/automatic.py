"""Automatic labels: plans from the libraries' entries, and labels from what those plans found."""

import re
from collections.abc import Collection, Iterable

from attach.events import Labels
from attach.libraries import LIBRARIES
from attach.plans import PROFILE_LABELS, Action, Plan, parse_path

_SOURCES = [(library.name, source) for library in LIBRARIES for source in library.sources]
_KEYS = {f"\0{index}": entry for index, entry in enumerate(_SOURCES)}
_TRACE = ("trace_id", "span_id", "span_name")
_IDS = {"trace_id": "(?!0{32})[0-9a-f]{32}", "span_id": "(?!0{16})[0-9a-f]{16}"}
_GROUPS = ("endpoint", "task_name", "awaited_by", "started")

REQUEST_LABELS = {"endpoint", "task_name", "trace_and_span_id", *_TRACE}
TASK_LABELS = {"task_name", "awaited_by"}
# When a request began, by the wall clock or the monotonic one. Only `dump` asks, and takes them off again.
START_LABELS = {"started", "started_monotonic"}
START_MARK = "\0"


def plans_for(explicit: Iterable[Plan], labels: Collection[str]) -> list[Plan]:
    """All that an engine runs, best first: the user's own, `profile_labels`, and the automatic `labels`."""
    return [*explicit, PROFILE_LABELS] + [
        Plan(source.action, key, parse_path(source.path), _GROUPS.index(label) + 1 if label in _GROUPS else 0)
        for key, (_, source) in _KEYS.items()
        if (label := source.label) in labels
    ]


class Resolver:
    def __init__(self) -> None:
        self._understood: set[str] = set()
        self._misread: set[str] = set()

    def misread_libraries(self) -> set[str]:
        """Those whose objects have never had the shape that we expect."""
        return self._misread - self._understood

    def labels(self, found: Iterable[tuple[str, str | None]]) -> Labels:
        """From an engine's keys and values, in the plans' order. None marks a path that broke."""
        explicit: dict[str, str] = {}
        automatic: dict[str, str] = {}
        traces: dict[str, dict[str, str]] = {}
        prefix = ""
        for key, text in found:
            if key not in _KEYS:
                if key and text is not None:
                    explicit.setdefault(key, text)
                continue
            library, source = _KEYS[key]
            (self._misread if text is None else self._understood).add(library)
            if text is None:
                continue
            try:
                value = source.format(text)
            except ValueError:
                continue
            if source.action == Action.GATHER:
                prefix = value + prefix
            elif source.label == "trace_and_span_id":
                traces[library] = {"trace_id": value[:32], "span_id": value[32:]}
            elif source.label in _TRACE:
                traces.setdefault(library, {}).setdefault(source.label, value)
            elif source.label in START_LABELS:
                automatic.setdefault(START_MARK + source.label, value)
            else:
                automatic.setdefault(source.label, (prefix if source.label == "endpoint" else "") + value)
        # Ids and name must be of one span, so all come from the first tracer that has a trace.
        valid = ({k: v for k, v in each.items() if re.fullmatch(_IDS.get(k, "(?s).*"), v)} for each in traces.values())
        trace = next((each for each in valid if "trace_id" in each), {})
        return tuple((automatic | trace | explicit).items())
