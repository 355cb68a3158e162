"""Turns what plans have found into a sample's labels.

A rule's plans have a key that says what their values mean. So whoever reads a heap table needs no source file.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from stillframe.attach.cpython.stacks import Labels
from stillframe.attach.labels.plans import Action

TRACE_LABELS = ("trace_id", "span_id", "span_name")
REQUEST_LABELS = {"endpoint", "task_name", *TRACE_LABELS}
TASK_LABELS = {"task_name", "awaited_by"}
# When a request began, by the wall clock or the monotonic one. Only a dump asks for these, to work out an age.
START_LABELS = {"started", "started_monotonic"}
START_MARK = "\0"

PLACEHOLDERS: dict[str, Callable[[str], str]] = {
    "": str,
    "route": lambda text: text if text.startswith(("^", "/")) else f"/{text}",
    "pattern": lambda text: text.removesuffix("$"),
    "hex16": lambda text: f"{int(text):016x}",
    "hex32": lambda text: f"{int(text):032x}",
}
_IDS = {  # an id of 0 means that there is no trace
    "trace_id": re.compile("(?!0{32})[0-9a-f]{32}"),
    "span_id": re.compile("(?!0{16})[0-9a-f]{16}"),
}
_RULE_MARK = "\0"  # no key of the user's starts with it
_EXPLICIT, _VALUE, _FALLBACK, _PREFIX = "\0explicit", "\0value", "\0fallback", "\0prefix"
_ORIGINS = {Action.FIND: _VALUE, Action.FALLBACK: _FALLBACK, Action.PREFIX: _PREFIX}

Found = tuple[str, str, str]  # the origin (a tracer's name, or one of the four above), the label and the value


class _Meaning(NamedTuple):
    source: str
    label: str
    origin: str
    format: Callable[[str], str]


def rule_key(source: str, label: str, action: Action, format: str) -> str:
    return _RULE_MARK + "\0".join((source, label, str(action.value), format))


@lru_cache(1024)
def _meaning(key: str) -> _Meaning | None:
    try:
        mark, source, label, action, format = key.split("\0")
        origin = _ORIGINS[Action(int(action))]
        before, *rest = re.split(r"\{([^{}]*)\}", format)
        convert, after = (PLACEHOLDERS[rest[0]], rest[1]) if rest else (lambda _: "", "")
    except (ValueError, KeyError):
        return None
    origin = source if label in TRACE_LABELS and origin == _VALUE else origin
    return None if mark else _Meaning(source, label, origin, lambda text: before + convert(text) + after)


def label_of(key: str) -> str:
    """The label that a plan's key stands for."""
    return meaning.label if (meaning := _meaning(key)) else key


class Resolver:
    """Interprets single values, and notes which source has given which label."""

    def __init__(self) -> None:
        self.given: set[tuple[str, str]] = set()  # this and the next two hold pairs of a source's name and a label
        self.stood_in: set[tuple[str, str]] = set()  # by a fallback
        self._misfits: set[tuple[str, str]] = set()

    def misread(self) -> set[tuple[str, str]]:
        """The labels whose objects have never had the shape that their source expects."""
        return self._misfits - self.given

    def interpret(self, key: str, text: str | None) -> Found | None:
        """The meaning of what one plan has found. A `text` of None says that no path of its rule fitted."""
        if not key.startswith(_RULE_MARK) or not (meaning := _meaning(key)):
            return (_EXPLICIT, key, text) if key and text is not None else None
        source, label, origin, format = meaning
        (self._misfits if text is None else self.stood_in if origin == _FALLBACK else self.given).add((source, label))
        try:
            value = None if text is None else format(text)
        except ValueError:  # the application has made a label of its own look like a rule's
            return None
        if value is None or (label in _IDS and not _IDS[label].fullmatch(value)):
            return None
        return origin, START_MARK * (label in START_LABELS) + label, value


def merge(found: Iterable[Found | None]) -> Labels:
    """A sample's labels, from what its plans found in their order."""
    origins: dict[str, dict[str, str]] = {_VALUE: {}, _EXPLICIT: {}}
    for origin, label, value in filter(None, found):
        if origin not in origins:
            origins[origin] = {label: value}
        elif origin == _PREFIX:  # the innermost comes first
            origins[origin][label] = value + origins[origin].get(label, "")
        else:
            origins[origin].setdefault(label, value)
    labels, explicit = origins.pop(_VALUE), origins.pop(_EXPLICIT)
    if _PREFIX in origins:
        labels |= {label: prefix + labels[label] for label, prefix in origins.pop(_PREFIX).items() if label in labels}
    if _FALLBACK in origins:
        labels = origins.pop(_FALLBACK) | labels
    # The ids and the name must belong to one span, so all come from the first tracer that has a trace.
    for trace in origins.values():
        if "trace_id" in trace:
            labels |= trace
            break
    return tuple((labels | explicit).items())
