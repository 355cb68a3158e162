"""Reads pprof from any producer: a column at a time where its layout allows that, or else sample by sample."""

import os
from collections.abc import Sequence
from functools import cache
from itertools import compress, count, islice
from typing import Any, cast

from google.protobuf.message import DecodeError

from stillframe.sampler.formats.limits import MAX_DEPTH, TOO_DEEP, Unreadable
from stillframe.sampler.formats.pprof.columns import columns_of, labels_in, stacks_in
from stillframe.sampler.formats.pprof.facts import facts_in
from stillframe.sampler.formats.pprof.write import FACTS_MARK, NATIVE_MARK, PYTHON_MAPPING, message_class
from stillframe.sampler.formats.sieve import Sieve
from stillframe.sampler.model.data import Block, Location, ProfileData, ValueType
from stillframe.sampler.model.native import anywhere_in

_Key = tuple[int, int]  # a stack and a label set
# Whether each sample passes the sieve, the keys of those that do, and the values of all samples in one flat list.
_Samples = tuple[list[bool], list[_Key], list[int]]


def read_pprof(data: bytes, sieve: Sieve, tables: ProfileData | None = None) -> ProfileData:
    try:
        message = message_class("Outline").FromString(data)
        if not message.string_table[0] and message.sample_type:
            return _Decoder(data, message, sieve).profile(tables)
    except (DecodeError, LookupError):
        pass
    raise Unreadable("it is not pprof, or is damaged or cut off. Give a whole file that a profiler wrote.")


class _Strings(dict[int, str]):
    """The string table. A string is decoded only when it is first needed."""

    def __init__(self, table: Sequence[bytes]) -> None:
        self._table = table

    def __missing__(self, index: int) -> str:
        if index < 0:
            raise IndexError
        text = self[index] = self._table[index].decode(errors="backslashreplace")
        return text


class _Decoder:
    """Decodes one file. An id or an index that refers to nothing raises LookupError."""

    def __init__(self, data: bytes, message: Any, sieve: Sieve) -> None:
        self._data, self._message, self._sieve = data, message, sieve
        self._strings = strings = _Strings(message.string_table)
        types = [ValueType(strings[each.type], strings[each.unit]) for each in message.sample_type]
        self._profile = profile = ProfileData(types)
        names = [each.name for each in types]
        if (default := strings[message.default_sample_type]) in names:
            profile.main = names.index(default)
        profile.period = max(message.period, 0) if strings[message.period_type.unit] == types[profile.main].unit else 0
        profile.start_time, profile.duration = max(message.time_nanos, 0), max(message.duration_nanos, 0)
        profile.facts = facts_in(comments := [strings[each] for each in message.comment])
        self._has_native = any(each.startswith(FACTS_MARK) and each.endswith(NATIVE_MARK) for each in comments)
        self._locations: dict[int, int] = {}  # the profile's location for each id in the file
        self._inlined: dict[int, list[int]] = {}  # the locations, outermost first, for an id with inlined functions
        self._parse_sample = message_class("Sample").FromString

    def profile(self, tables: ProfileData | None) -> ProfileData:
        profile, width = self._profile, len(self._profile.value_types)
        if tables:
            profile.share_tables(tables)
        passes, keys, values = self._samples(width)
        columns = [values[at::width] for at in range(width)]
        profile.add_columns(keys, columns if all(passes) else [compress(each, passes) for each in columns])
        if keys and self._message.block:
            by_index, numbers = dict(zip(compress(count(), passes), keys, strict=True)), iter(self._message.block)
            for index, id_, size, bytes_ in zip(numbers, numbers, numbers, numbers, strict=False):
                if index in by_index and 0 < size <= bytes_:
                    profile.blocks.append(Block(by_index[index][0], by_index[index][1], id_, size, bytes_))
        self._sieve.count(profile, columns)
        return profile

    def _samples(self, width: int) -> _Samples:
        def may_have(_: str, value: str) -> bool:
            return value.encode(errors="backslashreplace") in self._data

        # Only in stillframe's own files is every label a plain string, which a search of the bytes would find.
        if self._profile.facts.methods and self._sieve.rules_out(may_have):
            return [False], [], message_class("Values").FromString(self._data).sample.value[:]
        self._read_locations()
        samples = self._message.sample[:]
        columns = None if self._inlined else columns_of(self._data, len(samples), width)
        return self._by_rows(samples, width) if columns is None else self._by_columns(samples, columns)

    def _by_columns(self, samples: list[bytes], columns: Any) -> _Samples:
        keys = {index: self._strings[index] for index in set(columns.label.key[:])}
        self._sieve.keys.update(keys.values())
        packed = columns.stack[:]
        labels = labels_in(samples, packed, [index for index, key in keys.items() if self._sieve.needs(key)])
        numbers = {each: self._label_set(self._parse_sample(each)) for each in dict.fromkeys(labels)}
        label_sets, passes = [*map(numbers.__getitem__, labels)], [True] * len(samples)
        if None in numbers.values():
            passes = [each is not None for each in label_sets]
            packed, label_sets = [*compress(packed, passes)], [*compress(label_sets, passes)]
        stacks = stacks_in(packed, self._locations, self._profile)
        return passes, [*zip(stacks, cast(list[int], label_sets), strict=True)], columns.value[:]

    def _by_rows(self, samples: list[bytes], width: int) -> _Samples:
        passes, keys, values = list[bool](), list[_Key](), list[int]()
        label_sets: dict[tuple[tuple[int, int, int, int], ...], int | None] = {}
        for sample in map(self._parse_sample, samples):
            if len(sample.value) != width:
                raise IndexError
            labels = tuple([(each.key, each.str, each.num, each.num_unit) for each in sample.label])
            if labels not in label_sets:
                label_sets[labels] = self._label_set(sample)
            if (label_set := label_sets[labels]) is not None:
                keys.append((self._stack(sample.location_id), label_set))
            passes.append(label_set is not None)
            values += sample.value
        return passes, keys, values

    def _stack(self, ids: Sequence[int]) -> int:
        lines = (line for id_ in reversed(ids) for line in self._inlined.get(id_) or [self._locations[id_]])
        if len(locations := [*islice(lines, MAX_DEPTH + 1)]) > MAX_DEPTH:
            raise Unreadable(TOO_DEEP)
        return self._profile.stack_of(locations)

    def _read_locations(self) -> None:
        """A location has a line for each function that was inlined at it, the innermost first."""
        intern, strings, has_lines = self._profile.strings.intern, self._strings, self._sieve.has_lines
        known, add = self._profile.locations.numbers.get, self._profile.locations.intern
        functions = {
            each.id: (
                intern(strings[each.name] or strings[each.system_name]),
                intern(strings[each.filename]),
                each.start_line,
            )
            for each in self._message.function
        }
        files = {each.id: strings[each.filename] for each in self._message.mapping}

        def with_line(line: Any) -> int:
            name, file, first_line = functions[line.function_id]
            place = name, file, line.line, first_line, None
            return known(place) or add(Location(*place))  # type: ignore[call-overload]

        def unnamed(location: Any) -> int:
            file = files.get(location.mapping_id, "")
            return self._profile.location(f"{os.path.basename(file)}+" * bool(file) + hex(location.address), file, 0, 0)

        locations = self._without_native(functions) if self._has_native else self._message.location
        places = () if has_lines else ((id_, (name, file, 0, 0, None)) for id_, (name, file, _) in functions.items())
        lineless = {id_: known(place) or add(Location(*place)) for id_, place in places}  # type: ignore[call-overload]
        for each in locations:
            if len(lines := each.line) == 1:
                self._locations[each.id] = with_line(lines[0]) if has_lines else lineless[lines[0].function_id]
            elif lines:
                numbers = [with_line(line) if has_lines else lineless[line.function_id] for line in lines]
                self._inlined[each.id] = numbers[::-1]
            else:
                self._locations[each.id] = unnamed(each)

    def _without_native(self, functions: dict[int, tuple[int, int, int]]) -> list[Any]:
        """Reads the locations that are in a library, and returns the others.

        Once pprof has symbolized them they may have source files and inlined functions, and are still the library's.
        An address is to a native function what a line is to Python's, so it is read only when lines are.
        """
        profile, strings, others = self._profile, self._strings, []
        libraries: dict[int, tuple[int, tuple[int, int, int, str]]] = {}
        for each in self._message.mapping:
            if each.memory_limit or strings[each.filename] != PYTHON_MAPPING:
                start, offset = each.memory_start + each.padding, each.file_offset + each.padding
                segment = start % 2**64, each.memory_limit, offset % 2**64, strings[each.build_id]
                libraries[each.id] = profile.strings.intern(strings[each.filename]), segment

        def exact(function: int, mapping: int, address: int) -> int:
            file, segment = libraries[mapping]
            return profile.location_at((functions[function][0], file, 0, 0, (address, *segment)))

        @cache
        def anywhere(function: int, mapping: int) -> int:
            name = profile.strings[functions[function][0]]
            return exact(function, mapping, anywhere_in(name, (0, *libraries[mapping][1])).address)

        has_lines = self._sieve.has_lines
        for each in self._message.location:
            if (mapping := each.mapping_id) not in libraries or not each.line:
                others.append(each)
                continue
            ids = [line.function_id for line in each.line]
            numbers = [exact(id_, mapping, each.address) if has_lines else anywhere(id_, mapping) for id_ in ids]
            if len(numbers) == 1:
                self._locations[each.id] = numbers[0]
            else:
                self._inlined[each.id] = numbers[::-1]
        return others

    def _label_set(self, sample: Any) -> int | None:
        """pprof lets a key come several times in a sample. Its values are then joined by commas."""
        strings, found = self._strings, dict[str, str]()
        for label in sample.label:
            key, text = strings[label.key], label.str
            value = strings[text] if text else f"{label.num} {strings[label.num_unit]}".strip()
            found[key] = f"{found[key]},{value}" if key in found else value
        return self._sieve.label_set(self._profile, found)
