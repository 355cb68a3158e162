"""The facts of a heap profile, from the readings of its processes' tables."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from math import sqrt

from stillframe.attach.heap.entries import Entry
from stillframe.attach.heap.layout import Unseen
from stillframe.attach.heap.table import Reading
from stillframe.sampler import __version__
from stillframe.sampler.model.facts import MAX_LISTED, Facts, Method
from stillframe.sampler.model.heap_use import Estimate, HeapUse, History


def id_of(entry: Entry) -> int:
    """An id that is the same in every snapshot and in a fork's copy. Python's hash of numbers is never salted."""
    return hash((entry.time, entry.stamp, entry.thread)) % 2**62


def facts_of(readings: Sequence[Reading], interval: int, start: int) -> Facts:
    """`start` is the profile's, on the monotonic clock."""
    headers, sizes = [each.header for each in readings], [each.sizes for each in readings if each.sizes]
    unrecorded, missed = sum(each.unrecorded for each in headers), sum(each.missed for each in headers)
    are_sizes_known = 0 < len(sizes) == len(readings)
    return Facts(
        methods=(Method(__version__, "heap", interval=interval),),
        taken=max(sum(each.taken for each in headers) - unrecorded, 0),
        drops={"forking": missed} if missed else {},
        live=sum(entry.is_block for each in readings for entry in each.entries),
        unrecorded=unrecorded,
        unread=sum(each.unread for each in headers),
        has_probe_failed=any(each.has_failed for each in headers),
        resident=sum(each.resident for each in sizes) if are_sizes_known else None,
        peak_resident=sum(each.peak for each in sizes) if are_sizes_known else None,
        heap=_use(readings, start) if readings else None,
    )


def _use(readings: Sequence[Reading], start: int) -> HeapUse:
    earlier = [each.sizes.live_then if each.sizes else None for each in readings]
    seen = (each.live if then is None else then for each, then in zip(readings, earlier, strict=True))
    return HeapUse(
        live=_estimate(entry for each in readings for entry in each.entries if entry.is_block),
        peak=_estimate(entry for each in readings for entry in each.at_peak),
        peak_time=max(readings[0].peak_time - start, 0) if len(readings) == 1 else None,
        files=sum(each.sizes.files for each in readings if each.sizes),
        live_when_seen=sum(seen) if any(each is not None for each in earlier) else None,
        unseen=tuple(str(cause.name).lower() for cause in Unseen if any(x.header.unseen & cause for x in readings)),
        history=_history(readings, start),
        processes=len(readings),
        lost=sum(each.header.unrecorded_bytes for each in readings),
    )


def _estimate(blocks: Iterable[Entry]) -> Estimate:
    """Forks hold copies of one sample, so its error counts as many times over as it has copies."""
    total, repeated, errors = 0, 0, dict[int, float]()
    for each in blocks:
        total += round(each.bytes)
        repeated += round(each.bytes) * (id_of(each) in errors)
        errors[id_of(each)] = errors.get(id_of(each), 0) + sqrt(each.bytes * max(each.bytes - each.size, 0))
    return Estimate(total, round(sqrt(sum(each**2 for each in errors.values()))), repeated)


def _history(readings: Sequence[Reading], start: int) -> History | None:
    """The sum of the processes' histories. Each counts from its first point until its last."""
    curves = [_curve(each, start) for each in readings if each.history]
    moments = sorted({time for curve in curves for time, _, _ in curve})
    if len(moments) < 2:
        return None
    times = moments[:-1][:: -(-len(moments) // (MAX_LISTED - 1))] + moments[-1:]
    live, resident = [0] * len(times), [0] * len(times)
    for curve in curves:
        steps: dict[int, tuple[int, int]] = {}
        for time, *sizes in curve:
            before = steps.get(step := bisect_right(times, time) - 1, (0, 0))
            steps[step] = max(before[0], sizes[0]), max(before[1], sizes[1])
        held = 0, 0
        for step in range(min(steps), max(steps) + 1):
            held = steps.get(step, held)
            live[step] += held[0]
            resident[step] += held[1]
    return History(tuple(times), tuple(live), tuple(resident))


def _curve(reading: Reading, start: int) -> list[tuple[int, int, int]]:
    """A process's points, with its peak, which may have come and gone between two of them, and with its end."""
    offset = (reading.header.started - start) / 1e6
    points = [(max(round(offset + 1e3 * time), 0), round(live), round(size)) for time, live, size in reading.history]
    end = max(round((reading.time - start) / 1e6), points[-1][0])
    if reading.sizes:
        points.append((end, reading.live, reading.sizes.resident))
    peak_time = min(max(round((reading.peak_time - start) / 1e6), points[0][0]), end)
    resident = next(size for time, _, size in reversed(points) if time <= peak_time)
    return sorted([*points, (peak_time, reading.peak, resident)])
