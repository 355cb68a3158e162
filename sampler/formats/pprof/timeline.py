"""A pprof that also has its samples' timestamps and its markers, in a field that other readers pass over."""

import json
import zlib
from contextlib import suppress

from google.protobuf.message import DecodeError

from stillframe.sampler.formats.limits import MAX_BYTES
from stillframe.sampler.formats.loading import load
from stillframe.sampler.formats.pprof.write import message_class, pack, serialize
from stillframe.sampler.model.data import Marker, ProfileData, Timed

_GZIP = 16 + zlib.MAX_WBITS


def encode(profile: ProfileData) -> bytes:
    """A sample names its stack and labels by their row in the pprof, which has the order of `totals`."""
    rows, start = {key: row for row, key in enumerate(profile.totals)}, profile.clock_start
    samples = [(x.time - start, x.thread, rows[x.stack, x.label_set], *x.values) for x in profile.timeline]
    whole = {"clock_start": start, "rows": len(rows), "samples": samples, "markers": profile.markers}
    field = message_class("Timed")(timeline=json.dumps(whole, separators=(",", ":")).encode())
    return pack(serialize(profile) + field.SerializeToString())


def load_with_timeline(path: str) -> ProfileData:
    """A file that has no timeline, or one that no longer fits its samples, still gives its sums."""
    profile = load(path)
    keys = [*profile.totals]
    with suppress(OSError, zlib.error, DecodeError, LookupError, TypeError, ValueError), open(path, "rb") as file:
        data = zlib.decompressobj(_GZIP).decompress(file.read(), MAX_BYTES)
        whole = json.loads(message_class("Timed").FromString(data).timeline)
        start, markers = whole["clock_start"], [Marker(*each) for each in whole["markers"]]
        timeline = [
            Timed(start + at, thread, keys[row][0], keys[row][1], tuple(values))
            for at, thread, row, *values in whole["samples"]
        ]
        if whole["rows"] == len(keys):
            profile.clock_start, profile.timeline, profile.markers = start, timeline, markers
    return profile
