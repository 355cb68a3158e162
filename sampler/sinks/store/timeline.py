"""A profile's timestamps and markers as JSON. pprof has no place for them, so they are a file beside it."""

import json

from stillframe.sampler.model.data import Marker, ProfileData, Timed


def encode(profile: ProfileData) -> bytes:
    """A sample names its stack and labels by their row in the pprof, which has the order of `totals`."""
    rows, start = {key: row for row, key in enumerate(profile.totals)}, profile.clock_start
    samples = [(x.time - start, x.thread, rows[x.stack, x.label_set], *x.values) for x in profile.timeline]
    whole = {"clock_start": start, "rows": len(rows), "samples": samples, "markers": profile.markers}
    return json.dumps(whole, separators=(",", ":")).encode()


def restore(profile: ProfileData, data: bytes) -> bool:
    """Gives a profile that was read whole its timeline back. Returns False if the data does not fit it."""
    keys = [*profile.totals]
    try:
        whole = json.loads(data)
        start, markers = whole["clock_start"], [Marker(*each) for each in whole["markers"]]
        timeline = [
            Timed(start + at, thread, keys[row][0], keys[row][1], tuple(values))
            for at, thread, row, *values in whole["samples"]
        ]
        if whole["rows"] != len(keys):
            return False
    except (LookupError, TypeError, ValueError):
        return False
    profile.clock_start, profile.timeline, profile.markers = start, timeline, markers
    return True
