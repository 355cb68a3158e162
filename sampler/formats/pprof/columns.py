"""A pprof's samples, read a column at a time. A day in a store has millions, too many for an object each.

This needs the layout that stillframe and most others write: packed location ids, then the values, then string labels.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from stillframe.sampler.formats.limits import MAX_DEPTH, TOO_DEEP, Unreadable
from stillframe.sampler.formats.pprof.write import message_class
from stillframe.sampler.model.data import ProfileData

_MAX_WIDTH = 4  # the bytes of more values than this could be mistaken for a label
_SHORT_STACK = 512  # bytes; caching each caller of a longer stack would take quadratic memory
_CACHED_SAMPLES = 20_000  # the cache of stacks is emptied after this many samples


def columns_of(data: bytes, samples: int, width: int) -> Any:
    """The samples' fields as columns, or None if the samples have another layout."""
    columns = message_class("Columns").FromString(data).sample
    has_text_labels = len(columns.label.key) == len(columns.label.str) and not columns.label.num
    is_regular = len(columns.stack) == samples and len(columns.value) == samples * width
    return columns if is_regular and has_text_labels and width <= _MAX_WIDTH else None


def labels_in(samples: Sequence[bytes], stacks: Sequence[bytes], keys: Collection[int]) -> list[bytes]:
    """Cuts each encoded sample down to its labels with these keys. The result is still an encoded sample."""
    if not keys:
        return [b""] * len(samples)
    # Within a sample's labels, these three bytes occur only where one starts: a tag, a length, and the key's tag.
    choices = b"|".join(re.escape(_varint(key)) for key in keys if key > 0)
    label = re.compile(rb"\x1a[\x04-\x0c]\x08(?:%b)\x10[\x80-\xff]*." % choices, re.DOTALL)
    past_stacks = [len(each) + 3 for each in stacks]
    return [*map(b"".join, map(label.findall, samples, past_stacks))]


def stacks_in(packed: Sequence[bytes], locations: Mapping[int, int], profile: ProfileData) -> list[int]:
    """The profile's stack for each list of packed ids. The innermost id comes first, so the rest is the caller's."""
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
            raise Unreadable(TOO_DEEP)
        stack = found[ids] = profile.stack_of(map(locations.__getitem__, sample.location_id[::-1]))
        return stack

    stacks: list[int] = []
    for at in range(0, len(packed), _CACHED_SAMPLES):
        stacks += [
            recall(ids) or (short(ids) if 0 < len(ids) <= _SHORT_STACK else long(ids))
            for ids in packed[at : at + _CACHED_SAMPLES]
        ]
        found.clear()
    return stacks


def _varint(number: int) -> bytes:
    return bytes((number,)) if number < 128 else bytes((number & 127 | 128,)) + _varint(number >> 7)
