"""The gaps in a busy thread's work: the time that it lost."""

import ctypes
import math
import mmap
import os
import struct
import time
from collections import Counter
from typing import NamedTuple

Gaps = Counter[int]  # how many there are in a second, by their microseconds

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}[os.uname().machine]
_SOFTWARE, _DUMMY, _SAMPLE_TIME = 1, 9, 1 << 2
_SAMPLE_ID_ALL, _CONTEXT_SWITCH = 1 << 18, 1 << 26
_RECORD_SWITCH, _SWITCH_OUT = 14, 1 << 13
_RING, _HEAD_AT = 1 << 22, 1024


class Loss(NamedTuple):
    lost: float  # percent of the target's time
    hold: float  # the median of the gaps that the profiler added, in microseconds
    long_hold: float  # their 99th percentile


def off_cpu(tid: int, seconds: float) -> Gaps:
    """From the kernel's record of each time that the thread leaves a CPU and comes back."""
    attributes = struct.pack("IIQQQQQ", _SOFTWARE, 128, _DUMMY, 0, _SAMPLE_TIME, 0, _SAMPLE_ID_ALL | _CONTEXT_SWITCH)
    call = ctypes.CDLL(None, use_errno=True).syscall
    if (event := call(_PERF_EVENT_OPEN, attributes.ljust(128, b"\0"), tid, -1, -1, 0)) < 0:
        raise OSError(ctypes.get_errno(), "the benchmark needs perf_event_open. Run it as root")
    with open(event, "rb"), mmap.mmap(event, mmap.PAGESIZE + _RING) as ring:
        time.sleep(seconds)
        records = ring[mmap.PAGESIZE : mmap.PAGESIZE + struct.unpack_from("Q", ring, _HEAD_AT)[0]]
    gaps, left_at = Gaps(), 0
    for kind, flags, _, at in struct.iter_unpack("IHHQ", records):
        assert kind == _RECORD_SWITCH
        if flags & _SWITCH_OUT:
            left_at = at
        elif left_at:
            gaps[max((at - left_at) // 1000, 1)] += 1 / seconds
    return gaps


def added(gaps: Gaps, baseline: Gaps, rate: float) -> Loss:
    """A profiler has a hold only if it adds a gap for most of its samples."""
    lost = sum(size * (gaps[size] - baseline[size]) for size in gaps | baseline) / 1e4
    more = _binned(gaps) - _binned(baseline)
    return Loss(lost, *(_percentile(more, share) if more.total() > rate / 2 else 0 for share in (0.5, 0.99)))


def _binned(gaps: Gaps) -> Gaps:
    """In steps of 5%, so that those of two runs can be subtracted."""
    bins = Gaps()
    for size, count in gaps.items():
        bins[round(1.05 ** round(math.log(size, 1.05)))] += count
    return bins


def _percentile(counts: Gaps, share: float) -> int:
    rank = share * counts.total()
    return next(size for size in sorted(counts) if (rank := rank - counts[size]) <= 0)
