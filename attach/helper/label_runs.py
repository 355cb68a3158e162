"""Turns a run of keys and values, as the helper sends it, into a sample's labels.

With trace ids, nearly every run is new, so caching whole runs does not help. But a run has the same keys and sizes as
an earlier one (its shape), and mostly the same values, so shapes and single values are cached.
"""

from operator import getitem
from struct import Struct

from stillframe.attach.cpython.stacks import Labels
from stillframe.attach.helper.wire import VALUE_HEAD, Tag, Value, renderer
from stillframe.attach.labels.resolve import Found, Resolver, merge

_MAX_SHAPES = 8  # that are remembered for runs of one size
_MAX_VALUES = 500  # that are remembered for a key


class _Field(dict[bytes, Found | None]):
    """A cache, for one key and one type of value, from a value's bytes to the label that it gives."""

    def __init__(self, resolver: Resolver, key: str, tag: int, cut: bool) -> None:
        self._interpret, self._key, self._cut, self._is_copy = resolver.interpret, key, cut, tag == Tag.COPY
        self._render = None if tag == Tag.MARK else renderer(tag)

    def __missing__(self, data: bytes) -> Found | None:
        if self._is_copy:
            return None
        if len(self) == _MAX_VALUES:
            self.clear()
        found = self[data] = self._interpret(self._key, self._render and self._render(data, self._cut))
        return found


class LabelDecoder:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._fields: dict[bytes, _Field] = {}
        # By a run's size: how to split it, what must come before each value, and each value's field.
        self._shapes: dict[int, list[tuple[Struct, tuple[bytes, ...], list[_Field]]]] = {}

    def decode(self, run: bytes) -> Labels:
        for splitter, heads, fields in self._shapes.get(len(run), ()):
            if (parts := splitter.unpack(run))[::2] == heads:
                return merge(map(getitem, fields, parts[1::2]))
        self._learn(run)
        return self.decode(run)

    def _learn(self, run: bytes) -> None:
        at, sizes, heads, fields = 0, "", [], []
        while at < len(run):
            key_tag, key_cut, key_size = VALUE_HEAD.unpack_from(run, at)
            middle = at + VALUE_HEAD.size + key_size
            tag, cut, size = VALUE_HEAD.unpack_from(run, middle)
            heads.append(head := run[at : middle + VALUE_HEAD.size])
            if (kind := head[:-4]) not in self._fields:  # without the size
                key = Value(key_tag, key_cut, run[middle - key_size : middle]).text
                self._fields[kind] = _Field(self._resolver, key, tag, cut)
            fields.append(self._fields[kind])
            sizes += f"{len(head)}s{size}s"
            at += len(head) + size
        older = self._shapes.get(len(run), [])[: _MAX_SHAPES - 1]
        self._shapes[len(run)] = [(Struct(sizes), tuple(heads), fields), *older]
