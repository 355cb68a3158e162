"""Gzipped pprof, as `go tool pprof` and most backends read it."""

import gzip
import json
import os
from collections.abc import Callable
from functools import cache
from typing import Any

from google.protobuf import descriptor_pool, message_factory

from stillframe.sampler.errors import ProfileError
from stillframe.sampler.model.comments import comments_of
from stillframe.sampler.model.data import ProfileData, Table
from stillframe.sampler.model.native import unnamed_start

FACTS_MARK = "#stillframe "  # pprof's reports leave out a comment that begins with #
# The last member of that comment's JSON, in a file whose mappings after the first hold native frames. Other producers
# give every frame a mapping and an address, so those alone do not tell.
NATIVE_MARK = '"native":true}'
PYTHON_MAPPING = "python"
_PAGE = 4096


@cache
def message_class(name: str = "Profile") -> Any:
    """The class of a message in profile.proto. A private pool keeps it from clashing with another pprof schema."""
    with open(os.path.join(os.path.dirname(__file__), "profile.binpb"), "rb") as file:
        schema = descriptor_pool.DescriptorPool().AddSerializedFile(file.read())
    return message_factory.GetMessageClass(schema.message_types_by_name[name])


def encode(profile: ProfileData) -> bytes:
    return pack(serialize(profile))


def pack(data: bytes) -> bytes:
    return gzip.compress(data, compresslevel=6, mtime=0)


def serialize(profile: ProfileData) -> bytes:
    try:
        return bytes(_message(profile).SerializeToString())
    except ValueError:
        raise ProfileError("a sum is past 2^63, which pprof cannot hold. Merge less, or use a larger unit.") from None


def _message(profile: ProfileData) -> Any:
    message = message_class()(time_nanos=profile.start_time, duration_nanos=profile.duration, period=profile.period)
    # pprof's strings must be valid UTF-8, and Python's need not be.
    message.string_table.extend(text.encode(errors="backslashreplace") for text in profile.strings)

    def string(text: str) -> int:
        message.string_table.append(text.encode(errors="backslashreplace"))
        return len(message.string_table) - 1

    for name, unit in profile.value_types:
        message.sample_type.add(type=string(name), unit=string(unit))
    main = message.sample_type[profile.main]
    message.period_type.CopyFrom(main)
    message.default_sample_type = main.type
    facts = profile.facts.as_json() | ({"native": True} if profile.has_native else {})
    comments = comments_of(profile.facts) + [FACTS_MARK + json.dumps(facts, separators=(",", ":"))] * bool(facts)
    message.comment.extend([string(comment) for comment in comments])
    _add_code(message, profile, string)

    # Readers take string 0 in a label for "no string", so an empty value gets an entry of its own.
    has_empty = any(not value for labels in profile.label_sets for _, value in labels)
    empty = string("") if has_empty else 0
    for (stack, label_set), values in profile.totals.items():
        sample = message.sample.add(location_id=profile.locations_of(stack), value=values)
        for key, value in profile.label_sets[label_set]:
            sample.label.add(key=key, str=value or empty)
    if profile.blocks:
        indices = {key: index for index, key in enumerate(profile.totals)}
        message.block.extend(number for each in profile.blocks for number in (indices[each[:2]], *each[2:]))
    return message


def _add_code(message: Any, profile: ProfileData, string: Callable[[str], int]) -> None:
    """A library's unnamed frames get a mapping of their own, so that a symbolizer leaves the named ones alone."""
    message.mapping.add(id=1, filename=string(PYTHON_MAPPING), has_functions=True)
    functions, mappings = Table((0, 0, -1)), Table((0, 0, 0, 0, "", True))
    is_named = cache(lambda name: unnamed_start(profile.strings[name]) is None)
    for number, (name, file, line, first_line, native) in enumerate(profile.locations[1:], 1):
        location = message.location.add(id=number, mapping_id=1)
        location.line.add(function_id=functions.intern((name, file, first_line)), line=line)
        if native:
            location.address = native.address
            location.mapping_id = 1 + mappings.intern((file, *native[1:], is_named(name)))
    for number, (file, start, end, offset, build_id, has_names) in enumerate(mappings[1:], 2):
        # `go tool pprof` takes a mapping to begin at a page. Otherwise it shifts every address, and finds wrong names.
        padding = min(start % _PAGE, offset)
        segment = {"memory_start": start - padding, "memory_limit": end, "file_offset": offset - padding}
        message.mapping.add(id=number, filename=file, build_id=string(build_id), has_functions=has_names, **segment)
        message.mapping[-1].padding = padding
    # With a system_name, pprof would take `<module>` for a C++ template and simplify it away.
    for number, (name, file, first_line) in enumerate(functions[1:], 1):
        message.function.add(id=number, name=name, filename=file, start_line=first_line)
