"""Adds to a live process's dump how long its threads have waited, and which of them are in a deadlock."""

import time
from collections.abc import Callable, Iterable

from stillframe.attach.helper.wire import STATE_NAMES, State
from stillframe.attach.process.procfs import Process
from stillframe.attach.process.sleeps import seconds_asleep, sleep_mark
from stillframe.attach.target.dump import Activity, Look
from stillframe.attach.waits.deadlocks import cycles

_ATTEMPTS = 3  # a signal wakes a deadlocked thread for a moment


def cycles_among(threads: Iterable[Activity]) -> list[list[int]]:
    return cycles({thread.id: thread.blocker for thread in threads if thread.id and thread.blocker})


def proven_deadlocks(process: Process, threads: list[Activity], look_again: Callable[[], Look]) -> list[list[int]]:
    """A dump's threads are read one after another, so a busy program can seem to have a cycle. One is proved by a
    second pass that finds it again, and during which none of its threads wakes."""
    suspects, proven = cycles_among(threads), list[list[int]]()
    for _ in range(_ATTEMPTS):
        if not suspects:
            break
        marks = {tid: sleep_mark(process, tid) for cycle in suspects for tid in cycle}
        again = cycles_among(look_again().threads)
        still = {tid for tid, mark in marks.items() if mark and mark == sleep_mark(process, tid)}
        proven += (cycle for cycle in suspects if cycle in again and still.issuperset(cycle))
        suspects = [cycle for cycle in suspects if cycle in again and cycle not in proven]
    return sorted(proven)


def with_times_waited(process: Process, threads: list[Activity], began: float) -> list[Activity]:
    """`began` is when the dump did, by time.monotonic. A later sleep may not be the one that the dump shows."""
    blocked = (thread.id for thread in threads if thread.id and thread.state == STATE_NAMES[State.BLOCKED])
    seconds, least = seconds_asleep(process, blocked), time.monotonic() - began
    return [
        thread._replace(waited=waited) if (waited := seconds.get(thread.id or 0, 0)) > least else thread
        for thread in threads
    ]
