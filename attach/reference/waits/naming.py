"""Names an object as a frame's own code does: `accounts`, `pool.lock`, `Cache._lock` for `self._lock`, or `locks[]`."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from stillframe.attach.cpython.limits import MAX_LOCAL_TEXT, MAX_SCAN
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.dicts import Entries
from stillframe.attach.cpython.objects.instances import attribute
from stillframe.attach.cpython.objects.variables import mentioned_by, value_in, variables_of
from stillframe.attach.errors import TornRead

_MAX_MENTIONED = 255
_MAX_CANDIDATES = 512
_MAX_LOOKUPS = 2000
_MAX_GLOBALS = 65_536
_MAX_ATTRIBUTES = 2
_PLAIN = Flag.INT | Flag.LIST | Flag.TUPLE | Flag.BYTES | Flag.STR | Flag.DICT

_Path = tuple[str, ...]


def name_of(objects: Objects, frame: int, wanted: int) -> str | None:
    """A local or a global, with attributes that the code mentions. Shorter names come first, and containers last."""
    with suppress(TornRead):
        reached: list[tuple[_Path, int]] = []
        for path, value in _paths(objects, frame, reached):
            if value == wanted:
                return ".".join(path)
            if value and len(reached) < _MAX_CANDIDATES:
                reached.append((path, value))
        return next((".".join(path) + "[]" for path, value in reached if _contains(objects, value, wanted)), None)
    return None


def _paths(objects: Objects, frame: int, reached: list[tuple[_Path, int]]) -> Iterator[tuple[_Path, int]]:
    """Goes on from each path that the caller adds to `reached`."""
    for name, slot in islice(variables_of(objects, frame), _MAX_MENTIONED):
        yield (objects.text(name, MAX_LOCAL_TEXT),), _or_nothing(value_in, objects, slot)
    names = [objects.text(name, MAX_LOCAL_TEXT) for name in islice(mentioned_by(objects, frame), _MAX_MENTIONED)]
    variables = _globals_in(objects, objects.word(frame + objects.layout.frame_globals))
    yield from (((name,), variables.get(name, 0)) for name in names)
    yield from islice(_attributes(objects, reached, names), _MAX_LOOKUPS)


def _attributes(objects: Objects, reached: list[tuple[_Path, int]], names: list[str]) -> Iterator[tuple[_Path, int]]:
    layout = objects.layout
    for path, value in reached:
        with suppress(TornRead):
            type_ = objects.type_of(value)
            is_plain = objects.is_a(value, _PLAIN) or type_ in (layout.function_type, layout.builtin_type)
            if len(path) > _MAX_ATTRIBUTES or is_plain or value == layout.none:
                continue
            if objects.has_type(value, "module"):
                variables = _globals_in(objects, objects.word(value + objects.word(type_ + layout.type_dictoffset)))
                yield from (((*path, name), variables.get(name, 0)) for name in names)
            else:
                start = (objects.type_name(value, 64).decode(errors="replace"),) if path == ("self",) else path
                yield from (((*start, name), _or_nothing(attribute, objects, value, name)) for name in names)


def _globals_in(objects: Objects, mapping: int) -> dict[str, int]:
    items = entries.items(_MAX_GLOBALS) if (entries := Entries.of(objects, mapping)) else ()
    return {objects.text(key, MAX_LOCAL_TEXT): value for key, value in items if objects.is_a(key, Flag.STR)}


def _contains(objects: Objects, container: int, wanted: int) -> bool:
    with suppress(TornRead):
        if entries := Entries.of(objects, container):
            return any(value == wanted for _, value in entries.items())
        if objects.is_a(container, Flag.LIST | Flag.TUPLE):
            return any(objects.item(container, i) == wanted for i in range(min(objects.size_of(container), MAX_SCAN)))
    return False


def _or_nothing(read: Callable[..., int], *arguments: object) -> int:
    """Other threads may be freeing what we read, so a failed read only rules one candidate out."""
    with suppress(TornRead):
        return read(*arguments)
    return 0
