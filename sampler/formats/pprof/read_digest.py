"""Reads a stored profile from its digest, where that has all that is asked for."""

import zlib
from itertools import compress
from typing import IO, Any

from google.protobuf.message import DecodeError

from stillframe.sampler.formats.pprof.read import read_pprof
from stillframe.sampler.formats.pprof.write import message_class
from stillframe.sampler.formats.pprof.write_digest import MARK, SIZES, TRACE_KEY, fingerprint
from stillframe.sampler.formats.sieve import Sieve
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.native import anywhere_in


def read_digest(file: IO[bytes], size: int, most: int, sieve: Sieve, tables: ProfileData | None) -> ProfileData | None:
    """Returns None if the digest cannot answer, and leaves the file at the start of the pprof that follows it."""
    length, checksum, whole = SIZES.unpack(file.read(len(MARK) + SIZES.size)[len(MARK) :].ljust(SIZES.size))
    field = file.read(min(length, most))
    # Both sizes are modulo 2^32. After a mismatch, reading the pprof itself will show what is wrong.
    if zlib.crc32(field) != checksum or whole != size:
        return None
    try:
        return _decode(message_class("Digested").FromString(field).digest, sieve, tables)
    except (DecodeError, LookupError, ValueError):
        return None


def _decode(digest: Any, sieve: Sieve, tables: ProfileData | None) -> ProfileData | None:
    texts, omitted, labels = digest.text[:], digest.omitted_key[:], {each.key: each for each in digest.label}

    def may_have(key: str, value: str) -> bool:
        if key in omitted:
            return key != TRACE_KEY or fingerprint(value) in digest.traces
        return key in labels and value in texts

    sieve.keys.update(omitted, labels)
    is_ruled_out = sieve.rules_out(may_have)
    if not is_ruled_out and (sieve.has_lines or any(map(sieve.needs, omitted))):
        return None
    profile, values, count = read_pprof(digest.head, Sieve(), tables), digest.value[:], len(digest.stack)
    columns = [values[at * count : (at + 1) * count] for at in range(len(profile.value_types))]
    if not is_ruled_out:
        keys = [key for key in labels if sieve.needs(key)]
        rows = [*zip(*(labels[key].value[:] for key in keys), strict=True)] if keys else [()] * count
        numbers = {
            row: sieve.label_set(profile, {key: texts[at - 1] for key, at in zip(keys, row, strict=True) if at})
            for row in dict.fromkeys(rows)
        }
        label_sets = [*map(numbers.__getitem__, rows)]
        stacks = map(_stacks(digest, texts, profile).__getitem__, digest.stack[:]) if sieve.has_stacks else [0] * count
        pairs: Any = zip(stacks, label_sets, strict=True)
        if None in numbers.values():
            passes = [each is not None for each in label_sets]
            profile.add_columns(compress(pairs, passes), [compress(each, passes) for each in columns])
        else:
            profile.add_columns(pairs, columns)
    sieve.count(profile, columns)
    return profile


def _stacks(digest: Any, texts: list[str], profile: ProfileData) -> list[int]:
    """The profile's stack for each stack in the digest."""
    string, add_string = profile.strings.numbers.get, profile.strings.intern
    location, add_location = profile.locations.numbers.get, profile.location_at
    known, intern = profile.stacks.numbers.get, profile.stacks.intern
    locations, stacks = [], [0]
    segments = [(0, each.start, each.end, each.offset, each.build_id) for each in digest.segment]
    names, files = map(texts.__getitem__, digest.name[:]), map(texts.__getitem__, digest.file[:])
    for name, file, segment in zip(names, files, digest.native[:] or [0] * len(digest.name), strict=True):
        native = anywhere_in(name, segments[segment - 1]) if segment else None
        place = string(name) or add_string(name), string(file) or add_string(file), 0, 0, native
        locations.append(location(place) or add_location(place))  # type: ignore[call-overload]
    for back, function in zip(digest.caller[:], digest.function[:], strict=True):
        key = stacks[-back], locations[function]
        stacks.append(known(key) or intern(key))
    return stacks
