"""The path language. A plan is a list of steps that leads from a thread's context or frames to a label's value.

Three interpreters run plans, and must agree: attach/c/walk/labels.c, attach/reference/labels.py and
sampler/sources/application/labels.py. tests/attach/labels/test_interpreters.py puts one table through them all.
"""

import re
from enum import IntEnum
from typing import NamedTuple

from stillframe.attach.cpython.limits import MAX_LABEL

MAX_STEPS = 16
MAX_MATCHES = 16  # the variables or frames from which one plan may start

_SEGMENT = re.compile(
    r"""(?:^|\.)(?P<bare>[^.\[\]]+) | \[(?: (?P<index>-?\d+) | "(?P<double>[^"]*)" | '(?P<single>[^']*)' )\]""",
    re.VERBOSE,
)


class Kind(IntEnum):
    """What a step does with the object that it is given."""

    NAME = 0  # its key or attribute
    NUMBER = 1  # its item or int key, or else as NAME
    PREFIX = 2  # its first key that starts with the text
    # A path starts with one of the next four.
    VARIABLE = 3  # the value of each ContextVar of this name
    FRAME = 4  # each frame of this function, innermost first; a FILE and a LOCAL follow
    TASK = 7  # the asyncio task
    RECORD = 8  # the thread's OpenTelemetry context record; nothing follows
    FILE = 5  # how the frame's file name ends
    LOCAL = 6
    HAVING = 9  # the object itself, if it has this attribute
    CLOSURE = 10  # a function's free variable
    CALLBACK = 11  # each of the first few things that a future calls when it is done
    WAKES = 12  # the task that a callback resumes
    TASK_NAME = 13
    STR = 14  # the object itself, if it is of this type
    INT = 15
    CALLEE = 16  # the frame that a frame has called
    SENDER = 17  # the task, running in an older thread, that holds the object in this local of an inner frame


class Action(IntEnum):
    """What is done with the object at a path's end."""

    LABEL = 0  # it is the key's value
    SPREAD = 1  # it is a dict of labels
    COPY = 2  # it is copied for an extractor
    # The rest are for built-in sources. In these, None ends a path quietly, and a step that finds nothing is reported.
    FIND = 3  # as LABEL, from the first start that leads somewhere; later plans of its group are then skipped
    GATHER = 4  # as LABEL, from every start
    BORROW = 5  # it is a task, and later plans start from it and its frames; BORROW plans right after it are skipped
    # These two give no label, and are run only for a suspended task. The first that finds an int wins.
    AWAITS_DESCRIPTOR = 6
    AWAITS_CHILD = 7  # by its PID


class Step(NamedTuple):
    text: str
    kind: Kind = Kind.NAME
    optional: bool = False


class Plan(NamedTuple):
    action: Action
    key: str
    steps: tuple[Step, ...]
    group: int = 0


PROFILE_LABELS = Plan(Action.SPREAD, "", (Step("profile_labels", Kind.VARIABLE),))


def parse_path(path: str) -> tuple[Step, ...]:
    """Parses a built-in source's path: words such as `variable:current_context`, `request` or `_name?`."""
    steps = []
    for word in path.split():
        kind, _, text = word.removesuffix("?").rpartition(":")
        steps.append(Step(text, Kind[kind.upper() or "NAME"], word.endswith("?")))
    return tuple(steps)


def compile_label(key: str, path: str) -> list[Plan]:
    """The plans for a label from `VAR[.path]`, best first. Raises ValueError."""
    key, path = key.strip(), path.strip()
    if not key or not _is_path(path):
        spec = f"{key}={path}" if path else key
        raise ValueError(
            f"{spec!r} is not KEY=VAR[.path]. Name the label and a ContextVar, as in tenant=request.user.org"
        )
    return _compile(Action.LABEL, key, path)


def compile_copy(path: str) -> list[Plan]:
    if not _is_path(path):
        raise ValueError(f"{path!r} is not VAR[.path]. Start with a ContextVar's name, as in request.user.org")
    return _compile(Action.COPY, path, path)


def _is_path(path: str) -> bool:
    segments = list(_SEGMENT.finditer(path))
    return bool(segments and segments[0]["bare"]) and "".join(each[0] for each in segments) == path


def _compile(action: Action, key: str, path: str) -> list[Plan]:
    """A variable's name may itself have dots (`flask.request_ctx`), so each way to split is a plan."""
    segments = list(_SEGMENT.finditer(path))
    if path.startswith("."):
        raise ValueError(f"{path!r} names no variable. Put the ContextVar's name before the first dot")
    if len(segments) > MAX_STEPS or max(len(key), len(path)) > MAX_LABEL:
        raise ValueError(f"{key[:40]!r} is too long. Use at most {MAX_STEPS} steps and {MAX_LABEL} characters")
    steps = [_step(segment) for segment in segments]
    dotted = next((i for i, segment in enumerate(segments) if not segment["bare"]), len(segments))
    return [
        Plan(action, key, (Step(path[: segments[n - 1].end()], Kind.VARIABLE), *steps[n:]))
        for n in range(dotted, 0, -1)
    ]


def _step(segment: re.Match[str]) -> Step:
    text = segment["bare"] or segment["index"]
    if not text:
        return Step(segment["double"] or segment["single"] or "")
    if text.endswith("*"):
        return Step(text[:-1], Kind.PREFIX)
    return Step(text, Kind.NUMBER if re.fullmatch(r"-?[0-9]{1,18}", text) else Kind.NAME)
