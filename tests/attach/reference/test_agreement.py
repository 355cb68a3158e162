import os
import signal

import pytest

from ci import programs
from stillframe import Target
from tests.harness import dump, interpreter, let_work, matrix, thread_states, wait_until, wait_until_parked


def by_each_engine(pid, **options):
    """How long a thread has waited differs between any two dumps."""
    wait_until_parked(pid)
    dumps = [Target(pid).dump(engine=engine, **options) for engine in ("c", "python")]
    return [each._replace(threads=[thread._replace(waited=None) for thread in each.threads]) for each in dumps]


def test_engines_agree_on_a_target_frozen_at_any_moment(start, python):
    compared = 0
    for scenario in "through_c", "generators", "tasks":
        target = start(python, "hostile.py", scenario, 2)
        let_work(target.pid, 0.05)
        os.kill(target.pid, signal.SIGSTOP)
        wait_until(lambda: thread_states(target.pid) == {"T"})  # noqa: B023
        fast, slow = (dump(target.pid, "--engine", engine) for engine in ("c", "python"))
        for thread in fast["threads"] + slow["threads"]:
            thread.pop("waited", None)
        assert fast == slow
        compared += sum(bool(thread["frames"] and thread["labels"]) for thread in fast["threads"])
    assert compared


@pytest.mark.parametrize("name", matrix(programs.TARGETS, ["3.10", "3.14t"]))
def test_engines_agree_on_what_suspended_tasks_await(start, name):
    target = start(interpreter(name), "awaiting_each.py")
    fast, slow = by_each_engine(target.pid, features=["tasks"])
    assert {
        each.name: [each.waits_for, each.waits_on] for each in slow.tasks if each.name in target.said
    } == target.said
    assert fast == slow


@pytest.mark.parametrize("name", matrix([*programs.TARGETS, "musl"], ["3.12"]))
def test_engines_agree_on_deadlocks(start, name):
    fast, slow = by_each_engine(start(interpreter(name), "deadlocked.py", "kinds").pid)
    assert fast == slow and sorted(map(len, slow.deadlocks)) == [1, 2, 3]
