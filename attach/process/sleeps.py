"""What the scheduler tells of a sleeping thread: for how long it has slept, and whether it has woken since."""

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress

from stillframe.attach.errors import AttachError
from stillframe.attach.process.procfs import STATE, Process

_PROCESSOR = 39  # a field of `stat`
_LEFT_AT = re.compile(r"^se\.exec_start\s*:\s*([0-9]+\.[0-9]+)$", re.M)  # in milliseconds


def sleep_mark(process: Process, tid: int) -> tuple[str, str] | None:
    """The same for as long as a thread stays asleep, and never the same afterwards. None unless it is asleep."""
    with suppress(AttachError, KeyError):
        if (status := process.status(tid))["State"][0] == "S":
            return status["voluntary_ctxt_switches"], status["nonvoluntary_ctxt_switches"]
    return None


def seconds_asleep(process: Process, tids: Iterable[int]) -> dict[int, float]:
    """Leaves out threads that are awake, or last ran on a CPU that we may not use, and all if there is no `sched`.

    The kernel notes when a thread left its CPU by a clock of that CPU's own, which stands still during interrupts and
    while a hypervisor has taken the CPU away. So that clock is read by running there for a moment.
    """
    left: dict[int, dict[int, float]] = {}
    for tid in tids:
        with suppress(AttachError):
            at, fields = _left_at(process, tid), process.stat_fields(f"task/{tid}/stat")
            if at and fields[STATE] in "SD":
                left.setdefault(int(fields[_PROCESSOR]), {})[tid] = at
    seconds, allowed = dict[int, float](), os.sched_getaffinity(0)
    for processor in allowed & left.keys():
        with suppress(AttachError, OSError):
            now = _clock_of(processor, allowed)
            seconds |= {tid: now - at for tid, at in left[processor].items() if at <= now}
    return seconds


def _left_at(process: Process, tid: int) -> float:
    found = _LEFT_AT.search(process.read(f"task/{tid}/sched"))
    return float(found[1]) / 1000 if found else 0


def _clock_of(processor: int, allowed: set[int]) -> float:
    os.sched_setaffinity(0, {processor})
    try:
        time.thread_time()  # this makes the kernel bring our own note up to date
        return _left_at(Process(os.getpid()), int(os.readlink("/proc/thread-self").rpartition("/")[2]))
    finally:
        os.sched_setaffinity(0, allowed)
