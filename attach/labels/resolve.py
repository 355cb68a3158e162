"""Makes plans from the built-in sources, and labels from what plans have found."""

import re
from collections.abc import Collection, Iterable

from stillframe.attach.cpython.stacks import Labels
from stillframe.attach.labels.plans import PROFILE_LABELS, Action, Kind, Plan, parse_path
from stillframe.attach.labels.sources import SOURCES, Rule

# A rule's plan has a key of its own, which starts with a NUL so that it is no user's key.
_RULES = {f"\0{i}": each for i, each in enumerate((source.name, rule) for source in SOURCES for rule in source.rules)}
_BOTH_IDS = "trace_and_span_id"
_TRACE_LABELS = ("trace_id", "span_id", "span_name", _BOTH_IDS)
_IDS = {  # an id of 0 means that there is no trace
    "trace_id": re.compile("(?!0{32})[0-9a-f]{32}"),
    "span_id": re.compile("(?!0{16})[0-9a-f]{16}"),
    _BOTH_IDS: re.compile("(?!0{32})[0-9a-f]{48}"),
}
_EXPLICIT, _AUTOMATIC, _PREFIX = "explicit", "automatic", "prefix"
_WAITERS_FOLLOWED = 3
_GROUPS = ("endpoint", "task_name", "awaited_by", "started")

REQUEST_LABELS = {"endpoint", "task_name", *_TRACE_LABELS}
TASK_LABELS = {"task_name", "awaited_by"}
# When a request began, by the wall clock or the monotonic one. Only a dump asks for these, to work out an age.
START_LABELS = {"started", "started_monotonic"}
START_MARK = "\0"


def plans_for(explicit: Iterable[Plan], labels: Collection[str], profile_labels: bool = True) -> list[Plan]:
    """All the plans to run, best first: the user's own, `profile_labels`, and those for the automatic `labels`."""
    automatic = [
        Plan(rule.action, key, parse_path(rule.path), _GROUPS.index(rule.label) + 1 if rule.label in _GROUPS else 0)
        for key, (_, rule) in _RULES.items()
        if rule.label in labels
    ]
    borrowing = [plan for plan in automatic if plan.action == Action.BORROW]
    own = [plan for plan in automatic if plan.action != Action.BORROW]
    in_frames = [plan for plan in own if plan.steps[0].kind == Kind.FRAME]
    return [*explicit, *[PROFILE_LABELS] * profile_labels, *own, *(borrowing + in_frames) * _WAITERS_FOLLOWED]


def keys_of(labels: Collection[str]) -> list[str]:
    """The keys under which plans report these labels, whether explicit or automatic."""
    return [*labels, *(key for key, (_, rule) in _RULES.items() if rule.label in labels)]


Found = tuple[str, str, str]  # the origin (a tracer's name, _EXPLICIT, _AUTOMATIC or _PREFIX), the label and the value


def _origin_and_label(source: str, rule: Rule) -> tuple[str, str]:
    origin = source if rule.label in _TRACE_LABELS else _PREFIX if rule.action == Action.GATHER else _AUTOMATIC
    return origin, START_MARK * (rule.label in START_LABELS) + rule.label


_MEANINGS = {
    key: (source, *_origin_and_label(source, rule), rule.format, _IDS.get(rule.label))
    for key, (source, rule) in _RULES.items()
}


class Resolver:
    def __init__(self) -> None:
        self._understood: set[str] = set()
        self._misread: set[str] = set()

    def misread_libraries(self) -> set[str]:
        """The names of the sources whose objects have never had the shape that their rules expect."""
        return self._misread - self._understood

    def interpret(self, key: str, text: str | None) -> Found | None:
        """The meaning of what one plan has found. A `text` of None says that a step found nothing."""
        if key not in _MEANINGS:
            return (_EXPLICIT, key, text) if key and text is not None else None
        source, origin, label, to_value, valid = _MEANINGS[key]
        if text is None:
            self._misread.add(source)
            return None
        self._understood.add(source)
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
    # The ids and the name must belong to one span, so all come from the first tracer that has a trace.
    for trace in origins.values():
        if "trace_id" in trace:
            labels |= trace
            break
    return tuple((labels | explicit).items())
