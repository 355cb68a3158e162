"""pprof from any producer."""

import os
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

from sampler.formats.pprof import message_class
from sampler.model import Location, ProfileData, ValueType
from sampler.readers import Unreadable


def decode(data: bytes) -> ProfileData:
    try:
        message = message_class().FromString(data)
        strings = dict(enumerate(text.decode(errors="backslashreplace") for text in message.string_table))
        if not strings[0] and message.sample_type:
            return _Decoder(message, strings).profile()
    except (DecodeError, KeyError):
        pass
    raise Unreadable("it is not pprof, or is damaged or cut off. Give a whole file that a profiler wrote.")


class _Decoder:
    """A number that leads nowhere raises KeyError."""

    def __init__(self, message: Any, strings: dict[int, str]) -> None:
        self._message, self._strings = message, strings
        types = [ValueType(strings[each.type], strings[each.unit]) for each in message.sample_type]
        self._profile = profile = ProfileData(types)
        names = [each.name for each in types]
        if (default := strings[message.default_sample_type]) in names:
            profile.main = names.index(default)
        profile.period = max(message.period, 0) if strings[message.period_type.unit] == types[profile.main].unit else 0
        profile.start_time, profile.duration = max(message.time_nanos, 0), max(message.duration_nanos, 0)
        profile.comments = [strings[each] for each in message.comment]
        self._functions = {each.id: each for each in message.function}
        self._files = {each.id: strings[each.filename] for each in message.mapping}

    def profile(self) -> ProfileData:
        profile, width = self._profile, len(self._profile.value_types)
        locations = {each.id: [*map(profile.locations.intern, self._lines(each))] for each in self._message.location}
        label_sets: dict[tuple[tuple[int, int, int, int], ...], int] = {}
        for sample in self._message.sample:
            if len(values := sample.value[:]) != width:
                raise KeyError
            labels = tuple([(each.key, each.str, each.num, each.num_unit) for each in sample.label])
            if labels not in label_sets:
                label_sets[labels] = profile.label_set(self._labels(labels).items())
            stack = profile.stack_of([line for id_ in sample.location_id[::-1] for line in locations[id_]])
            profile.add(stack, label_sets[labels], values)
        return profile

    def _lines(self, location: Any) -> Iterator[Location]:
        """Outermost first: a location has a line for each function that was inlined at it."""
        intern, strings = self._profile.strings.intern, self._strings
        for line in reversed(location.line):
            function = self._functions[line.function_id]
            name = strings[function.name] or strings[function.system_name]
            yield Location(intern(name), intern(strings[function.filename]), line.line, function.start_line)
        if not location.line:
            file = self._files.get(location.mapping_id, "")
            yield Location(
                intern(f"{os.path.basename(file)}+" * bool(file) + hex(location.address)), intern(file), 0, 0
            )

    def _labels(self, labels: tuple[tuple[int, int, int, int], ...]) -> dict[str, str]:
        """A key may come several times."""
        found: dict[str, list[str]] = {}
        for key, text, number, unit in labels:
            value = self._strings[text] if text else f"{number} {self._strings[unit]}".strip()
            found.setdefault(self._strings[key], []).append(value)
        return {key: ",".join(values) for key, values in found.items()}
