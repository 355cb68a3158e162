"""A recording tells of a deadlock once, and never of threads that only take turns."""

import re
import time

import pytest

from stillframe import Profiler
from stillframe.attach.helper.messages import Batch, Sample
from stillframe.attach.waits.found import Holder, Kind, Wait
from stillframe.sampler.sources.deadlocks import DeadlockFinder
from tests.harness import interpreter, wait_until


@pytest.mark.parametrize(("buffer", "rate"), [(0, 100), (1 << 20, 10)])
def test_a_deadlock_is_told_once_and_only_in_the_time_that_it_lasts(start, buffer, rate):
    target = start(interpreter("3.12"), "deadlocking.py")
    with Profiler(target.pid, mode="wall", buffer=buffer, rate=rate) as profiler:
        recording, before = profiler.start_recording(keep_totals=True), time.monotonic_ns()
        target.ask()
        wait_until(lambda: time.sleep(0.1) or recording.profile().facts.deadlocks, "the deadlock")
        assert not recording.profile(until=before).facts.deadlocks
        first, second = recording.cut(), recording.cut()
    ((pid, threads),) = first.merge(second).facts.deadlocks
    assert first.facts.deadlocks == second.facts.deadlocks and pid == target.pid
    assert {each[1:] for each in threads} == {("pay", "lock", "stock"), ("refund", "lock", "accounts")}
    (line,) = (each for each in first.comments if each.startswith("deadlock"))
    assert re.search(r'thread \d+ "pay" waits for the lock stock, held by thread \d+ "refund"', line)
    assert f"`stillframe dump --pid {pid}`" in line


def test_threads_that_take_turns_are_no_deadlock(start, scale):
    target = start(interpreter("3.12"), "deadlocking.py", "busy")
    with Profiler(target.pid, mode="wall", buffer=0, duration=scale(1, 30)) as profiler:
        recording = profiler.start_recording(keep_totals=True)
        profiler.wait()
        assert not recording.profile().facts.deadlocks


@pytest.mark.parametrize("is_read_again", [False, True])
def test_a_cycle_in_every_batch_is_a_deadlock_only_if_its_threads_have_not_run(is_read_again):
    """Merged rows can stand for all of a batch's ticks and have a time from before it, though their threads ran."""
    finder, wait, length, found = DeadlockFinder(), Wait(Kind.LOCK, is_endless=True), 250_000_000, []
    for start in range(length, 20 * length, length):
        at = start - 1 if is_read_again else 1
        rows = [
            Sample(at, 0, 0, tid, None, (), None, [], wait, Holder(3 - tid, None, None), 25, 0, 0, False, 0, 0)
            for tid in (1, 2)
        ]
        found += finder.take(Batch(start, start + length, 0, 0, 0, 0, length // 25, 1, 25, samples=rows))
    assert len(found) == (not is_read_again)
