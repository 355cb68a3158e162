"""Gzipped pprof, as `go tool pprof` and most backends read it."""

import gzip
import json
import os
from functools import cache
from typing import Any

from google.protobuf import descriptor_pool, message_factory

from stillframe.sampler.errors import ProfileError
from stillframe.sampler.model.comments import comments_of
from stillframe.sampler.model.data import ProfileData, Table

FACTS_MARK = "#stillframe "  # pprof's reports leave out a comment that begins with #
_MAPPING = 1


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
    facts = profile.facts.as_json()
    comments = comments_of(profile.facts) + [FACTS_MARK + json.dumps(facts, separators=(",", ":"))] * bool(facts)
    message.comment.extend([string(comment) for comment in comments])
    message.mapping.add(id=_MAPPING, filename=string("python"), has_functions=True)

    functions = Table((0, 0, -1))
    for number, location in enumerate(profile.locations[1:], 1):
        function = functions.intern((location.function, location.file, location.first_line))
        message.location.add(id=number, mapping_id=_MAPPING).line.add(function_id=function, line=location.line)
    # With a system_name, pprof would take `<module>` for a C++ template and simplify it away.
    for number, (function, file, first_line) in enumerate(functions[1:], 1):
        message.function.add(id=number, name=function, filename=file, start_line=first_line)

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
