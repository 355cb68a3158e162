"""Names an object as a frame's own code does: `accounts`, `pool.lock`, `Cache._lock` for `self._lock`, or `locks[]`."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from stillframe.attach.cpython.limits import MAX_CANDIDATES, MAX_LOCAL_TEXT, MAX_LOOKUPS, MAX_MENTIONED, MAX_SCAN
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.dicts import Entries
from stillframe.attach.cpython.objects.instances import attribute
from stillframe.attach.cpython.objects.variables import mentioned_by, value_in, variables_of
from stillframe.attach.errors import TornRead

_MAX_GLOBALS = 65_536
_MAX_ATTRIBUTES = 2
_PLAIN = Flag.INT | Flag.LIST | Flag.TUPLE | Flag.BYTES | Flag.STR | Flag.DICT

_Path = tuple[str, ...]
_Reached = tuple[_Path, int]  # and the object that it leads to, or 0


def name_of(objects: Objects, frame: int, wanted: int) -> str | None:
    """A local or a global, with attributes that the code mentions. Shorter names come first, and containers last."""
    with suppress(TornRead):
        reached: list[_Reached] = []
        for path, value in _paths(objects, frame, reached):
            if value == wanted:
                return ".".join(path)
            if value and len(reached) < MAX_CANDIDATES:
                reached.append((path, value))
        return next((".".join(path) + "[]" for path, value in reached if _contains(objects, value, wanted)), None)
    return None


def _paths(objects: Objects, frame: int, reached: list[_Reached]) -> Iterator[_Reached]:
    """Goes on from each path that the caller adds to `reached`."""
    for name, slot in islice(variables_of(objects, frame), MAX_MENTIONED):
        yield (objects.text(name, MAX_LOCAL_TEXT),), _or_nothing(value_in, objects, slot)
    names = {objects.text(key, MAX_LOCAL_TEXT): key for key in islice(mentioned_by(objects, frame), MAX_MENTIONED)}
    yield from _globals_in(objects, objects.word(frame + objects.layout.frame_globals), (), names)
    yield from islice(_attributes(objects, reached, names), MAX_LOOKUPS)


def _attributes(objects: Objects, reached: list[_Reached], names: dict[str, int]) -> Iterator[_Reached]:
    layout = objects.layout
    for path, value in reached:
        with suppress(TornRead):
            type_ = objects.type_of(value)
            is_plain = objects.is_a(value, _PLAIN) or type_ in (layout.function_type, layout.builtin_type)
            if len(path) > _MAX_ATTRIBUTES or is_plain or value == layout.none:
                continue
            if objects.has_type(value, "module"):
                mapping = objects.word(value + objects.word(type_ + layout.type_dictoffset))
                yield from _globals_in(objects, mapping, path, names)
            else:
                start = (objects.type_name(value, 64).decode(errors="replace"),) if path == ("self",) else path
                yield from (((*start, name), _or_nothing(attribute, objects, value, name)) for name in names)


def _globals_in(objects: Objects, mapping: int, module: _Path, names: dict[str, int]) -> Iterator[_Reached]:
    """A module has many names, so they are compared by their hashes, which every key and every name in code has."""
    items = entries.items(_MAX_GLOBALS) if (entries := Entries.of(objects, mapping)) else ()
    by_hash = {objects.word(key + objects.layout.str_hash): value for key, value in items}
    for name, key in names.items():
        yield (*module, name), by_hash.get(objects.word(key + objects.layout.str_hash), 0)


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
