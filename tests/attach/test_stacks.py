import os
import signal
import time

import pytest

from attach.limits import MAX_DEPTH
from ci import programs
from tests.harness import (
    dump,
    functions,
    interpreter,
    record,
    thread_states,
    threads_by_name,
    wait_until,
    wait_until_parked,
)


@pytest.mark.parametrize("name", [*programs.TARGETS, "musl"])
def test_dump_equals_the_programs_own_view_line_for_line(start, name, engine):
    target = start(interpreter(name), "parked.py")
    wait_until_parked(target.pid)
    seen = dump(target.pid, "--engine", engine, "--no-auto-labels")
    assert (seen["pid"], seen["python"]) == (target.pid, target.said["version"])
    assert seen["threads"][0]["name"] == "MainThread"
    assert {thread.pop("name"): thread for thread in seen["threads"]} == {
        name: {**thread, "running": False, "gil": False, "labels": {}}
        for name, thread in target.said["threads"].items()
    }


def test_engines_agree_on_a_target_frozen_at_any_moment(start, python):
    compared = 0
    for scenario in "through_c", "generators", "tasks":
        target = start(python, "hostile.py", scenario, 2)
        time.sleep(0.05)
        os.kill(target.pid, signal.SIGSTOP)
        wait_until(lambda: thread_states(target.pid) == {"T"})  # noqa: B023
        fast, slow = (dump(target.pid, "--engine", engine) for engine in ("c", "python"))
        assert fast == slow
        compared += sum(bool(thread["frames"] and thread["labels"]) for thread in fast["threads"])
    assert compared >= 3


def test_a_busy_thread_is_running_and_holds_the_gil(start, python, engine):
    target = start(python, "busy.py", 3, 1)
    wait_until(lambda: functions(dump(target.pid)["threads"][0])[0] == "spin")
    threads = threads_by_name(target.pid, "--engine", engine)
    busy, parked = threads["MainThread"], threads["parked-0"]
    assert functions(busy) == ["spin", "descend", "descend", "descend", "<module>"]
    has_gil = not python.endswith("t/bin/python")
    assert (busy["id"], busy["running"], busy["gil"], busy["labels"]) == (target.pid, True, has_gil, {"tenant": "acme"})
    assert (parked["running"], parked["gil"], parked["labels"]) == (False, False, {"parked": "0"})


def test_a_stack_of_5000_frames_is_read_whole(start, python):
    target = start(python, "busy.py", 5000)
    profile = record("--pid", target.pid, "-d", 0.3, "--max-hold", "1s")
    assert profile.count("spin") > 0 and profile.dropped == 0
    for sample in profile.within("spin"):
        assert sample.functions == ["spin", *["descend"] * 5000, "run", "_bootstrap_inner", "_bootstrap"]


@pytest.mark.parametrize("name", ["3.9", "3.14"])
def test_past_the_limit_the_innermost_frames_are_kept_under_a_truncated_root(start, name, engine):
    target = start(interpreter(name), "busy.py", 3 * MAX_DEPTH)
    time.sleep(0.05)
    deep = threads_by_name(target.pid, "--engine", engine)["deep"]
    assert functions(deep) == ["spin", *["descend"] * (MAX_DEPTH - 1), "[truncated]"]


@pytest.mark.parametrize("name", programs.SERIES)
def test_code_in_a_subinterpreter_is_sampled_under_the_thread_that_runs_it(start, name, engine):
    target = start(interpreter(name), "subinterpreter.py")
    profile = record("--pid", target.pid, "-d", 0.3, "--engine", engine)
    assert profile.count("inside") > 0.9 * profile.taken > 0
    for sample in profile.within("inside"):
        assert sample.functions == ["inside", "<module>", "enter", "run", "_bootstrap_inner", "_bootstrap"]
        assert (sample.labels["where"], sample.labels["thread_name"]) == ("inside", "enterer")


@pytest.mark.parametrize(("name", "how"), [("3.10", []), ("3.11", []), ("3.12", []), ("3.12", ["with-a-thread"])])
def test_the_first_look_finds_who_has_borrowed_a_subinterpreter(start, name, how, engine):
    target = start(interpreter(name), "subinterpreter.py", *how)
    threads = threads_by_name(target.pid, "--engine", engine)
    assert [name for name, thread in threads.items() if "inside" in functions(thread)] == ["enterer"]
    assert len(threads) == 2 + len(how)


@pytest.mark.parametrize("mode", ["cpu", "wall"])
@pytest.mark.parametrize("name", ["3.10", "3.11", "3.12", "3.13"])
def test_threads_that_take_turns_in_a_subinterpreter_never_get_each_others_frames(start, name, mode, engine, scale):
    target = start(interpreter(name), "borrowers.py", 20_000 if engine == "c" else 200_000)
    flags = "-d", scale(0.7, 10), "-r", 3000, "--mode", mode, "--max-hold", "10s", "--engine", engine
    profile = record("--pid", target.pid, *flags)
    assert profile.count("inside_main") + profile.count("inside_lasting") > 0
    for who in "main", "lasting", "brief":
        for sample in profile.within(f"inside_{who}"):
            assert sample.functions[:3] == [f"inside_{who}", "<module>", f"enter_{who}"]
