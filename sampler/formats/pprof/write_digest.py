"""A stored profile: a pprof that begins with a digest of itself.

pprof spells out each sample's whole stack, and a traced service has a new id in each. The digest has what most
questions need, as a tree, so that a reader of a day's files unpacks only the start of each. To any other reader it is
a field that it does not know. A tool that writes the profile again drops it or moves it to the end, so it is never
trusted where it could be stale.
"""

import zlib
from struct import Struct
from typing import Any

from stillframe.sampler.formats.pprof.write import message_class, pack, serialize
from stillframe.sampler.model.data import REQUEST_KEYS, ProfileData, Table

MARK = b"\xa2\xa5\x0a\x0c"  # the tag and the length of Digested.sizes
SIZES = Struct("<III")
TRACE_KEY = "trace_id"
_FEWEST_SAMPLES = 200  # a smaller profile is read as quickly without a digest


def encode(profile: ProfileData) -> bytes:
    body = serialize(profile)
    if len(profile.totals) < _FEWEST_SAMPLES or profile.blocks:
        return pack(body)
    message = message_class("Digested")()
    _fill(message.digest, profile)
    field = message.SerializeToString()
    whole = len(MARK) + SIZES.size + len(field) + len(body)
    return pack(MARK + SIZES.pack(len(field), zlib.crc32(field), whole % 2**32) + field + body)


def fingerprint(trace_id: str) -> bytes:
    return zlib.crc32(trace_id.encode(errors="backslashreplace")).to_bytes(4, "little")[:3]


def _fill(digest: Any, profile: ProfileData) -> None:
    strings, texts, functions, stacks = profile.strings, Table(0), Table((0, 0, 0)), Table((0, 0))
    segments = Table((0, 0, -1, ""))
    function_of = [
        functions.intern((texts.intern(name), texts.intern(file), segments.intern(native[1:]) if native else 0))
        for name, file, _, _, native in profile.locations
    ]
    stack_of = [0]
    for caller, location in profile.stacks[1:]:
        key = stack_of[caller], function_of[location]
        stack_of.append(stacks.numbers.get(key) or stacks.intern(key))

    omitted = {strings.numbers[key] for key in REQUEST_KEYS & profile.label_keys()}
    kept_sets: Table[tuple[tuple[int, int], ...]] = Table(())
    label_set_of = [kept_sets.intern(tuple([x for x in each if x[0] not in omitted])) for each in profile.label_sets]
    sums = ProfileData(profile.value_types)
    keys = [(stack_of[stack], label_set_of[label_set]) for stack, label_set in profile.totals]
    sums.add_columns(keys, zip(*profile.totals.values(), strict=True))
    samples = sorted(sums.totals, key=lambda key: key[::-1])  # this order compresses best

    label_sets = [dict(each) for each in kept_sets]
    for label in dict.fromkeys(label for each in label_sets for label in each):
        numbers = [1 + texts.intern(each[label]) if label in each else 0 for each in label_sets]
        digest.label.add(key=_valid(strings[label]), value=[numbers[label_set] for _, label_set in samples])
    digest.head = serialize(profile.without_samples())
    digest.text.extend(_valid(strings[each]) for each in texts)
    digest.name.extend(name for name, _, _ in functions)
    digest.file.extend(file for _, file, _ in functions)
    digest.native.extend(segment for _, _, segment in functions if len(segments) > 1)
    for start, end, offset, build_id in segments[1:]:
        digest.segment.add(start=start, end=end, offset=offset, build_id=_valid(build_id))
    digest.caller.extend(number - caller for number, (caller, _) in enumerate(stacks) if number)
    digest.function.extend(function for _, function in stacks[1:])
    digest.stack.extend(stack for stack, _ in samples)
    digest.value.extend(sums.totals[key][column] for column in range(len(sums.value_types)) for key in samples)
    digest.omitted_key.extend(strings[key] for key in sorted(omitted))
    trace_key = strings.numbers.get(TRACE_KEY)
    traces = {value for each in profile.label_sets for key, value in each if key == trace_key}
    digest.traces = b"".join(sorted(fingerprint(strings[each]) for each in traces))


def _valid(text: str) -> str:
    """The text as the pprof holds it, with lone surrogates escaped."""
    return text.encode(errors="backslashreplace").decode()
