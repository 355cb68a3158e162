"""Describes a type to the C: how large its objects are, and where they keep their references."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stillframe.attach.cpython.layout.heap import HeapLayout
from stillframe.attach.cpython.objects.core import MAX_BASES, Flag, Objects
from stillframe.attach.errors import TornRead
from stillframe.attach.holders.library import MAX_FIELDS, Field, Kind, Label, Mode, Shape
from stillframe.attach.holders.steps import Vocabulary
from stillframe.attach.process.memory import Memory, Snapshot

_COLLECTED = 1 << 14  # Py_TPFLAGS_HAVE_GC
_PREHEADER = 16
_QUALIFIED = re.compile(r"\w+(\.\w+)+", re.ASCII)
_OBJECT_MEMBERS = (6, 16)  # T_OBJECT and T_OBJECT_EX
_MAX_BASIC_SIZE, _MAX_ITEM_SIZE, _MAX_NAME = 1 << 24, 1 << 12, 100
_MAX_SCANNED = 1024  # bytes of a struct that we do not know
_ORDERED_ENTRY = 48  # an OrderedDict's node, and about its share of the table of nodes
_NDARRAY_BASE = 32  # in NumPy's public struct, from the end of the object's header


class _Known(NamedTuple):
    """What a type written in C adds to its base."""

    kind: Kind | None = None
    fields: Sequence[Field] = ()
    buffer: tuple[int, int] = (0, 0)
    extra: int = 0
    dict_mode: Mode = Mode.NAMESPACE
    is_shown: bool = True


def _known_types(layout: HeapLayout, words: Vocabulary) -> dict[str, _Known]:
    """By `tp_name`. Some of those have changed between versions."""

    def sealed(*offsets: int | None) -> list[Field]:
        return [Field(each, Label.NONE, Mode.SEALED) for each in offsets if each is not None]

    def named(**offsets: int) -> list[Field]:
        return [Field(offset, words.attribute(name)) for name, offset in offsets.items()]

    at, header = layout, layout.object_header
    function = [
        *sealed(at.function_code, at.function_name, at.function_doc),
        *named(__defaults__=at.function_defaults, __kwdefaults__=at.function_keyword_defaults),
        *named(__annotations__=at.function_annotations),
        Field(at.function_globals, words.attribute("__globals__"), Mode.GLOBALS),
    ]
    code = sealed(at.code_constants, at.code_names, at.code_locals, at.code_lines, at.code_bytes, at.code_handlers)
    # A static type has a number where a class has the dict of its subclasses.
    subclasses = Field(at.type_subclasses, Label.NONE, Mode.SEALED | Mode.GUESS)
    class_ = [*named(__base__=at.type_base), *sealed(at.type_mro, at.type_bases), subclasses]
    known = {
        "object float complex": _Known(),
        "bytes": _Known(Kind.SIZED),
        "str": _Known(Kind.STR),
        "int": _Known(Kind.INT),
        "tuple": _Known(Kind.TUPLE),
        "list": _Known(Kind.LIST, buffer=(at.list_items, at.list_allocated)),
        "dict frozendict": _Known(Kind.DICT),
        "collections.OrderedDict": _Known(extra=_ORDERED_ENTRY),
        "set frozenset": _Known(Kind.SET),
        "collections.deque": _Known(Kind.DEQUE),
        "bytearray": _Known(
            Kind.BYTEARRAY, buffer=(at.bytearray_items, at.bytearray_allocated), extra=at.bytearray_header
        ),
        "array.array": _Known(Kind.ARRAY, buffer=(at.array_items, at.array_allocated)),
        "numpy.ndarray": _Known(Kind.NDARRAY, named(base=header + _NDARRAY_BASE)),
        "cell": _Known(Kind.CELL),
        "function": _Known(Kind.FUNCTION, function),
        "code": _Known(Kind.SIZED, [*code, *sealed(at.code_name, at.code_file)]),
        "generator coroutine async_generator": _Known(Kind.GENERATOR, is_shown=False),
        "frame": _Known(Kind.FRAME, is_shown=False),
        "type": _Known(Kind.CLASS, class_, dict_mode=Mode.GLOBALS),
        "module": _Known(dict_mode=Mode.GLOBALS),
        # These have pointers to objects that they do not keep alive.
        "weakref weakproxy weakcallableproxy weakref.ReferenceType weakref.ProxyType weakref.CallableProxyType": _Known(
            fields=named(__callback__=at.weak_callback)
        ),
        "ContextVar _contextvars.ContextVar": _Known(fields=named(default=at.var_default)),
        "functools._lru_cache_wrapper": _Known(fields=[Field(at.cache_entries, words.attribute("[cache]"))]),
        "functools._lru_list_elem": _Known(fields=[Field(at.link_result, Label.INNER)], is_shown=False),
        "_thread._local": _Known(fields=[Field(at.local_dicts, Label.NONE, Mode.BY_THREAD)]),
        "Context _contextvars.Context": _Known(fields=[Field(at.context_vars, Label.NONE)]),
        "hamt": _Known(fields=[Field(at.hamt_root, Label.NONE)]),
        "hamt_array_node": _Known(fields=[Field(header + 8 * slot, Label.NONE) for slot in range(32)]),
        "hamt_bitmap_node hamt_collision_node": _Known(Kind.PAIRS),
    }
    if at.queue_items is not None:
        known["_queue.SimpleQueue"] = _Known(Kind.RING, buffer=(at.queue_items, at.queue_allocated))
    if at.greenlet_vtable is not None:
        known["greenlet.greenlet"] = _Known(Kind.GREENLET)
    return {name: each for names, each in known.items() for name in names.split()}


class _Lineage(NamedTuple):
    """What a type has from itself and from the bases that its struct begins with."""

    known: _Known
    unknown: int  # where the part of its struct begins that we do not know
    members: frozenset[int] = frozenset()  # the words of that part which the type describes


class Shapes:
    def __init__(self, memory: Memory, layout: HeapLayout, words: Vocabulary) -> None:
        self._memory, self._layout, self._words = memory, layout, words
        self._known = _known_types(layout, words)
        self._lineages: dict[int, _Lineage] = {0: _Lineage(_Known(), layout.object_header)}
        self.classes: dict[int, str] = {}  # those that the described types derive from, and their names

    def describe(self, type_: int) -> Shape:
        """Raises TornRead if the memory holds no type."""
        layout, objects = self._layout, Objects(Snapshot(self._memory), self._layout)
        bases = [*objects.bases(type_)]
        flags, item = objects.word(type_ + layout.type_flags), objects.word(type_ + layout.type_itemsize)
        # Python 3.9 never completes some types, such as that of an lru_cache's links, which therefore list no bases.
        is_type = type_ in bases or (not bases and _QUALIFIED.fullmatch(self._name(objects, type_)))
        if not is_type or item > _MAX_ITEM_SIZE:
            raise TornRead(type_)
        lineage, basic = self._lineage(objects, type_, MAX_BASES), objects.word(type_ + layout.type_basicsize)
        known = lineage.known
        for base in bases:
            if base not in self.classes and objects.word(base + layout.type_flags) & Flag.HEAP_TYPE.value:
                self.classes[base] = self._name(objects, base)
        is_managed = bool(flags & (layout.flag_managed_dict or 0))
        dict_offset = objects.memory.signed(type_ + layout.type_dictoffset)
        before = layout.gc_header * bool(flags & _COLLECTED) + _PREHEADER * bool(flags & (layout.flag_preheader or 0))
        return Shape(
            Kind.SIZED if known.kind is None and item else known.kind or Kind.PLAIN,
            self._words.type_number(self._name(objects, type_) if known.is_shown else ""),
            before,
            basic,
            item,
            known.extra,
            *known.buffer,
            dict_offset,
            known.dict_mode if is_managed or dict_offset else Mode.PLAIN,
            is_managed,
            bool(flags & (layout.flag_inline_values or 0)),
            objects.word(type_ + layout.type_shared_keys) if is_managed and flags & Flag.HEAP_TYPE.value else 0,
            [*known.fields, *self._guesses(objects, type_, lineage)],
        )

    def _name(self, objects: Objects, type_: int) -> str:
        return objects.memory.c_string(objects.word(type_ + self._layout.type_name), _MAX_NAME).decode(errors="replace")

    def _lineage(self, objects: Objects, type_: int, depth_left: int) -> _Lineage:
        if type_ in self._lineages:
            return self._lineages[type_]
        size = objects.word(type_ + self._layout.type_basicsize)
        if not depth_left or not self._layout.object_header <= size <= _MAX_BASIC_SIZE:
            raise TornRead(type_)
        base = self._lineage(objects, objects.word(type_ + self._layout.type_base), depth_left - 1)
        name = self._name(objects, type_)
        # A program's own class can have any name without a dot.
        is_class = "." not in name and objects.word(type_ + self._layout.type_flags) & Flag.HEAP_TYPE.value
        if own := None if is_class else self._known.get(name):
            kind = base.known.kind if own.kind is None else own.kind
            lineage = _Lineage(own._replace(kind=kind, fields=[*base.known.fields, *own.fields]), size)
        else:
            members = dict(self._members(objects, type_))
            fields = [*base.known.fields, *filter(None, members.values())]
            lineage = _Lineage(base.known._replace(fields=fields), base.unknown, base.members.union(members))
        return self._lineages.setdefault(type_, lineage)

    def _special(self, objects: Objects, type_: int) -> list[int]:
        """The offsets of an object's dict, and of its list of weak references."""
        return [
            objects.memory.signed(type_ + at) for at in (self._layout.type_dictoffset, self._layout.type_weaklistoffset)
        ]

    def _members(self, objects: Objects, type_: int) -> Iterator[tuple[int, Field | None]]:
        """The word that each is in, and a field for each that holds an object, as a slot does."""
        layout, special = self._layout, self._special(objects, type_)
        member = objects.word(type_ + layout.type_members)
        for _ in range(MAX_FIELDS):
            if not member or not (name := objects.word(member)):
                break
            offset, field = objects.word(member + layout.member_offset), None
            is_object = objects.memory.signed(member + layout.member_type, 4) in _OBJECT_MEMBERS
            if is_object and offset < _MAX_BASIC_SIZE:
                text = objects.memory.c_string(name, _MAX_NAME).decode(errors="replace")
                field = Field(offset, self._words.attribute(text))
            if offset not in special:
                yield offset - offset % 8, field
            member += layout.member_size

    def _guesses(self, objects: Objects, type_: int, lineage: _Lineage) -> Iterator[Field]:
        """Any word that nothing describes may be a reference. Some structs, such as BytesIO's, do not begin with that
        of their base, so this is worked out anew for each type."""
        special, start = self._special(objects, type_), lineage.unknown + -lineage.unknown % 8
        end = min(objects.word(type_ + self._layout.type_basicsize), start + _MAX_SCANNED)
        if special[0] < -1:  # the last word is for the dict, which follows the items
            end -= 8
        offsets = (each for each in range(start, end - 7, 8) if each not in special and each not in lineage.members)
        return (Field(each, Label.INNER, Mode.GUESS) for each in offsets)
