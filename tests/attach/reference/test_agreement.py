import os
import signal

from tests.harness import (
    dump,
    let_work,
    thread_states,
    wait_until,
)


def test_engines_agree_on_a_target_frozen_at_any_moment(start, python):
    compared = 0
    for scenario in "through_c", "generators", "tasks":
        target = start(python, "hostile.py", scenario, 2)
        let_work(target.pid, 0.05)
        os.kill(target.pid, signal.SIGSTOP)
        wait_until(lambda: thread_states(target.pid) == {"T"})  # noqa: B023
        fast, slow = (dump(target.pid, "--engine", engine) for engine in ("c", "python"))
        assert fast == slow
        compared += sum(bool(thread["frames"] and thread["labels"]) for thread in fast["threads"])
    assert compared
