import os

import pytest

from ci import programs
from stillframe.attach.cpython.limits import MAX_DEPTH
from tests.collecting import without_collection
from tests.harness import (
    functions,
    gather,
    interpreter,
    let_work,
    matrix,
    require,
    threads_by_name,
)


def test_a_stack_of_5000_frames_is_read_whole(start, python):
    target = start(python, "busy.py", 5000)
    profile = gather(target.pid, lambda each: each.count("spin") > 5)
    assert profile.count("spin") > 0 and profile.dropped == 0
    for sample in profile.within("spin"):
        assert sample.functions == ["spin", *["descend"] * 5000, "run", "_bootstrap_inner", "_bootstrap"]


@pytest.mark.parametrize("name", ["3.9", "3.14"])
@pytest.mark.parametrize("shares_cpu", [False, True])
def test_past_the_limit_the_innermost_frames_are_kept_under_a_truncated_root(start, name, engine, shares_cpu):
    """On one CPU the thread takes it from us in the middle of every reading that long, so it has to be stopped."""
    prefix = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] * shares_cpu
    target = start(interpreter(name), "busy.py", 3 * MAX_DEPTH, prefix=prefix)
    let_work(target.pid, 0.1)
    deep = threads_by_name(target.pid, "--engine", engine, prefix=prefix)["deep"]
    assert deep["running"] and functions(deep) == ["spin", *["descend"] * (MAX_DEPTH - 1), "[truncated]"]


@pytest.mark.parametrize("name", matrix(programs.SERIES))
def test_code_in_a_subinterpreter_is_sampled_under_the_thread_that_runs_it(start, name):
    target = start(interpreter(name), "subinterpreter.py")
    profile = gather(target.pid, lambda each: each.count("inside") > 20, rate=500)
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
@pytest.mark.parametrize("name", matrix(["3.10", "3.11", "3.12", "3.13"], ["3.10", "3.12"]))
def test_threads_that_take_turns_in_a_subinterpreter_never_get_each_others_frames(start, name, mode, scale):
    target = start(interpreter(name), "borrowers.py", 20_000)
    enough = scale(300, 5000)
    profile = gather(
        target.pid, lambda each: each.count("<module>") > enough and each.count("inside_main"), rate=3000, mode=mode
    )
    for who in "main", "lasting", "brief":
        for sample in map(without_collection, profile.within(f"inside_{who}")):
            assert sample.functions[:3] == [f"inside_{who}", "<module>", f"enter_{who}"]


@pytest.mark.parametrize("name", matrix(["3.14", "3.15"]))
def test_code_that_the_jit_has_compiled_has_its_true_line_or_none(start, name):
    target = start(interpreter(name), "compiled.py", env={**os.environ, "PYTHON_JIT": "1"})
    require(target.said, f"a Python {name} with the JIT")
    let_work(target.pid, 0.1)
    samples = gather(target.pid, lambda each: each.count("hot") > 300, rate=2000).within("hot")
    lines = {each.frames[0][2] for each in samples}
    assert 0 in lines and lines <= {0, *target.said["body"]}
    assert {each.frames[-1][2] for each in samples} == {target.said["call"]}
