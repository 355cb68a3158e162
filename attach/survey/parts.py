"""Follows an object's attributes and keys to the values that could be labels."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from stillframe.attach.cpython.objects import thread_locals
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.instances import attribute, own_attributes
from stillframe.attach.errors import TornRead
from stillframe.attach.survey import vocabulary

MAX_NAME = 100
_MAX_DEPTH = 4
_MAX_PARTS = 200  # of one object
_SCALARS = (b"str", b"int", b"bool", b"float", b"bytes", b"UUID")
_NO_LABELS = (b"NoneType", b"bool", b"float", b"module", b"set", b"list", b"tuple", b"coroutine", b"generator")
_FIELD_TYPES = (b"member_descriptor", b"_tuplegetter")
_HANDLERS = {"view", "handler", "controller", "resource", "command", "job", "task"}
_C_MEMBERS = {b"re.Match": ["re"], b"re.Pattern": ["pattern"]}


class Lead(NamedTuple):
    steps: str  # as a path has them
    key: str  # for the label
    score: int


class Parts:
    """Reads the objects of one process. `packages` are its modules, whose names may begin a key in a WSGI environ."""

    def __init__(self, packages: Collection[str]) -> None:
        self._packages = packages
        self._slots: dict[int, list[str]] = {}  # by class

    def leads(self, objects: Objects, thread_state: int, name: str, value: int) -> Iterator[Lead]:
        """The paths worth trying from a variable that has this name and value."""
        todo: list[tuple[tuple[str, ...], str, str, int]] = [((name,), "", "", value)]
        for names, steps, holder, each in todo:
            with suppress(TornRead):
                kind = objects.type_name(each)
                if kind in _NO_LABELS:
                    continue
                is_text = is_scalar(objects, each)
                has_name = not is_text and not objects.is_a(each, Flag.DICT) and kind not in _C_MEMBERS
                is_usable = is_text or (has_name and _is_named_for_its_work(objects, each, names[-1]))
                judged = vocabulary.judge(names, holder, not is_text) if is_usable else None
                if judged and (judged[0] != "endpoint" or not objects.is_a(each, Flag.INT)):
                    yield Lead(steps + ".name()" * (not is_text), *judged)
                if not is_text and len(names) <= _MAX_DEPTH and len(todo) < _MAX_PARTS:
                    for key, part in self._known_parts(objects, thread_state, each, kind):
                        step = f'["{key}"]' if "." in key else f".{key}"
                        todo.append(((*names, key.rpartition(".")[2]), steps + step, kind.decode("latin-1"), part))

    def _known_parts(self, objects: Objects, thread_state: int, value: int, kind: bytes) -> Iterator[tuple[str, int]]:
        if objects.is_a(value, Flag.TYPE) or objects.type_of(value) == objects.layout.function_type:
            return
        if thread_locals.is_local(objects, objects.type_of(value)):
            value = thread_locals.values_in(objects, value, thread_state)
        for name, part in named_parts(objects, value) if value else ():
            package, _, rest = name.rpartition(".")
            if vocabulary.is_known(rest) and (not package or package in self._packages):
                yield name, part
        for name in (_C_MEMBERS.get(kind) or self._slots_of(objects, objects.type_of(value))) if value else ():
            if part := attribute(objects, value, name):
                yield name, part

    def _slots_of(self, objects: Objects, type_: int) -> list[str]:
        """The known names among a class's slots and a namedtuple's fields."""
        if type_ not in self._slots:
            layout, names = objects.layout, []
            for base in objects.bases(type_):
                is_class = objects.word(base + layout.type_flags) & Flag.HEAP_TYPE.value
                for name, entry in named_parts(objects, objects.word(base + layout.type_dict)) if is_class else ():
                    if vocabulary.is_known(name) and objects.type_name(entry).endswith(_FIELD_TYPES):
                        names.append(name)
            self._slots[type_] = names
        return self._slots[type_]


def is_scalar(objects: Objects, value: int) -> bool:
    return objects.type_name(value) in _SCALARS or objects.is_a(value, Flag.STR | Flag.INT)


def named_parts(objects: Objects, value: int) -> Iterator[tuple[str, int]]:
    """Those of a dict's items or an instance's attributes whose names a path can hold as they are."""
    for key, part in islice(own_attributes(objects, value), _MAX_PARTS):
        if objects.is_a(key, Flag.STR) and re.fullmatch(r"[A-Za-z_][\w.]*", name := objects.text(key, MAX_NAME), re.A):
            yield name, part


def _is_named_for_its_work(objects: Objects, value: int, name: str) -> bool:
    """A function or a class is. So is an instance of a class that is made for one view or handler."""
    is_function = objects.type_of(value) in (objects.layout.function_type, objects.layout.method_type)
    is_handler = bool(vocabulary.words_of(name) & _HANDLERS) and not objects.derives_from(value, "_asyncio.Task")
    return is_function or is_handler or objects.is_a(value, Flag.TYPE)
