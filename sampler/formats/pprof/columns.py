"""A pprof's samples, read a column at a time. A day in a store has millions, too many for an object each.

It takes the layout that stillframe writes, as do most others: packed location ids, the values, and string labels.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from stillframe.sampler.formats.loading import MAX_DEPTH, too_deep
from stillframe.sampler.formats.pprof.write import message_class
from stillframe.sampler.model.data import ProfileData

_MAX_WIDTH = 4  # more values could spell what looks like a label
_SHORT_STACK = 512  # bytes; remembering each caller of a longer one would take quadratic memory
_REMEMBERED = 20_000  # samples, whose stacks are remembered together


def columns_of(data: bytes, samples: int, width: int) -> Any:
    """None if the samples have another layout."""
    columns = message_class("Columns").FromString(data).sample
    has_text_labels = len(columns.label.key) == len(columns.label.str) and not columns.label.num
    is_regular = len(columns.stack) == samples and len(columns.value) == samples * width
    return columns if is_regular and has_text_labels and width <= _MAX_WIDTH else None


def labels_in(samples: Sequence[bytes], stacks: Sequence[bytes], keys: Collection[int]) -> list[bytes]:
    """For each encoded sample, an encoded one that has only its labels with these keys."""
    if not keys:
        return [b""] * len(samples)
    # Among labels, these three bytes stand only at the start of one: a tag, a length, and the tag of the key.
    choices = b"|".join(re.escape(_varint(key)) for key in keys if key > 0)
    label = re.compile(rb"\x1a[\x04-\x0c]\x08(?:%b)\x10[\x80-\xff]*." % choices, re.DOTALL)
    past_stacks = [len(each) + 3 for each in stacks]
    return [*map(b"".join, map(label.findall, samples, past_stacks))]


def stacks_in(packed: Sequence[bytes], locations: Mapping[int, int], profile: ProfileData) -> list[int]:
    """The profile's stack for each. The innermost location comes first, so what follows it is the caller's stack."""
    found: dict[bytes, int] = {}
    recall, known, intern = found.get, profile.stacks.numbers.get, profile.stacks.intern

    def short(ids: bytes) -> int:
        if (id_ := ids[0]) < 128:
            rest = ids[1:]
        elif (high := ids[1]) < 128:
            id_, rest = id_ - 128 + 128 * high, ids[2:]
        else:
            return long(ids)
        key = recall(rest) or (short(rest) if rest else 0), locations[id_]
        stack = found[ids] = known(key) or intern(key)
        return stack

    def long(ids: bytes) -> int:
        sample = message_class("Sample").FromString(message_class("Columns").Samples(stack=[ids]).SerializeToString())
        if len(sample.location_id) > MAX_DEPTH:
            raise too_deep()
        stack = found[ids] = profile.stack_of(map(locations.__getitem__, sample.location_id[::-1]))
        return stack

    stacks: list[int] = []
    for at in range(0, len(packed), _REMEMBERED):
        stacks += [
            recall(ids) or (short(ids) if 0 < len(ids) <= _SHORT_STACK else long(ids))
            for ids in packed[at : at + _REMEMBERED]
        ]
        found.clear()
    return stacks


def _varint(number: int) -> bytes:
    return bytes((number,)) if number < 128 else bytes((number & 127 | 128,)) + _varint(number >> 7)
