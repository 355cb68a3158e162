"""Takes the steps of a label's path on the application's own objects."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from types import FrameType, FunctionType
from typing import Any

from stillframe.attach.cpython.limits import MAX_SCAN, MAX_SEARCH_DEPTH
from stillframe.attach.cpython.objects.core import MAX_BASES
from stillframe.attach.labels.plans import Kind, Step
from stillframe.sampler.sources.application import objects, tasks
from stillframe.sampler.sources.application.objects import MISSING, plain

_NOT_SEARCHED = FunctionType, type, str, int, bytes, dict, list, tuple
_RAW_MEMORY = Kind.MEMBER, Kind.GRPC_SLICE, Kind.RECORD
_CALLBACKS = Kind.CALLBACKS  # an enum's members are slow to get


def can_follow(steps: Sequence[Step]) -> bool:
    """A field of C is not read from inside, where a wrong guess would crash the application."""
    return not any(step.kind in _RAW_MEMORY for step in steps)


def follow(steps: Sequence[Step], value: Any) -> Any:
    """The object at the path's end, or MISSING."""
    for index, step in enumerate(steps):
        if step.kind is _CALLBACKS:
            ends = (follow(steps[index + 1 :], callback) for callback in tasks.callbacks_of(value))
            return next((end for end in ends if end is not MISSING), MISSING)
        if (value := _STEPS[step.kind](value, step)) is MISSING:
            break
    return value


def _find(value: Any, step: Step) -> Any:
    tree, (items,), (key,), path = step.arguments
    if (wanted := follow(path, value)) is MISSING or (root := follow(tree, value)) is MISSING:
        return MISSING
    text = plain(wanted) if issubclass(type(wanted), str) else None

    def visit(holder: Any, depth: int) -> Iterator[Any]:
        """Gives each item that matches, and MISSING for each other one."""
        listed = objects.part(holder, items)
        for item in listed[: MAX_SCAN + 1] if type(listed) is list or type(listed) is tuple else ():
            each = objects.part(item, key)
            found = each is wanted or (text is not None and issubclass(type(each), str) and plain(each) == text)
            yield item if found else MISSING
            if not found and depth + 1 < MAX_SEARCH_DEPTH and not issubclass(type(each), _NOT_SEARCHED):
                yield from visit(each, depth + 1)

    visited = list(islice(visit(root, 0), MAX_SCAN + 1))
    matching = [item for item in visited if item is not MISSING]
    return matching[0] if len(matching) == 1 and len(visited) <= MAX_SCAN else MISSING


def _argument(frame: FrameType, step: Step) -> Any:
    names = frame.f_code.co_varnames[int(step.text) :]
    return objects.local(frame, Step(plain(names[0]))) if names else MISSING


def _distinct(value: Any, step: Step) -> Any:
    first, second = (follow(path, value) for path in step.arguments)
    return MISSING if first is second is not MISSING else value


def _innermost(value: Any, step: Step) -> Any:
    for _ in range(MAX_BASES):
        if (inner := objects.part(value, step)) is MISSING:
            break
        value = inner
    return value


_STEPS: dict[Kind, Callable[[Any, Step], Any]] = {
    **dict.fromkeys((Kind.NAME, Kind.NUMBER, Kind.PREFIX), objects.part),
    Kind.LOCAL: objects.local,
    Kind.POSITION: _argument,
    Kind.DISTINCT: _distinct,
    Kind.HAVING: lambda value, step: MISSING if follow(step.arguments[0], value) is MISSING else value,
    Kind.LACKING: lambda value, step: value if follow(step.arguments[0], value) is MISSING else MISSING,
    Kind.FIND: _find,
    Kind.CLOSURE: objects.free_variable,
    Kind.WAKES: tasks.woken_by,
    Kind.SENDER: tasks.sender_of,
    Kind.CLASS: lambda value, _: type(value),
    Kind.NONE: lambda value, _: value is None or MISSING,
    Kind.INNERMOST: _innermost,
    Kind.NAME_OF: lambda value, _: objects.type_name(value),  # built-in endpoints ask this only of an instance
    Kind.STR: lambda value, _: value if issubclass(type(value), str) else MISSING,
    Kind.TRUE: lambda value, _: value is not None or MISSING,
}
