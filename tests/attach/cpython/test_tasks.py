import ctypes
import mmap
import os
from contextlib import suppress

import pytest

from ci import programs
from stillframe.attach.cpython.modules import Modules
from stillframe.attach.cpython.runtime import find_runtime
from stillframe.attach.errors import AccessDenied
from stillframe.attach.process import touched
from stillframe.attach.process.memory import PAGE
from stillframe.attach.process.procfs import Process
from tests.harness import (
    dump,
    functions,
    gather,
    interpreter,
    matrix,
    record,
    require,
    status_of,
    stillframe,
    wait_until_parked,
)


def test_suspended_tasks_equal_the_programs_own_view(start, python, engine):
    target = start(python, "tasks.py")
    wait_until_parked(target.pid)
    tasks = {task["name"]: task for task in dump(target.pid, "--tasks", "--engine", engine)["tasks"]}
    assert {name: task["frames"] for name, task in tasks.items()} == target.said
    for name, task in tasks.items():
        parent = name.removeprefix("child of ")
        assert task["labels"] == ({} if name == "Task-1" else {"case": parent})
        assert task["awaited_by"] == (parent if parent != name else None)
    assert len(tasks) >= 15 and "tasks" not in dump(target.pid)


@pytest.mark.parametrize("name", matrix(programs.GEVENT_SERIES))
def test_parked_greenlets_equal_the_programs_own_view(start, name, engine):
    target = start(require(programs.with_gevent(name), f"gevent on {name}"), "greenlets.py")
    wait_until_parked(target.pid)
    tasks = dump(target.pid, "--tasks", "--engine", engine)["tasks"]
    (main,) = (task for task in tasks if not task["labels"])
    assert main["name"].startswith("MainGreenlet") and functions(main)[-1] == "<module>" and len(tasks) == 21
    assert {int(task["labels"]["number"]): task["frames"] for task in tasks if task["labels"]} == dict(
        enumerate(target.said)
    )


@pytest.mark.parametrize("may_open_pagemap", [True, False])
def test_the_search_for_greenlets_passes_over_memory_that_is_only_reserved(start, monkeypatch, may_open_pagemap):
    target = start(require(programs.with_gevent("3.12"), "gevent"), "greenlets.py", "reserve")
    process, open_file = Process(target.pid), Process.open

    def refuse_pagemap(self, name):
        if name == "pagemap":
            raise AccessDenied("another user's")
        return open_file(self, name)

    if not may_open_pagemap:
        monkeypatch.setattr(Process, "open", refuse_pagemap)
    assert 1 << 20 < sum(end - start for start, end in process.touched_ranges()) < 1 << 28
    page_tables = int(status_of(target.pid)["VmPTE"].split()[0])
    assert (
        len([page for key, page in Modules(find_runtime(process), greenlets=True).news() if key == "greenlet_page"]) > 1
    )
    assert int(status_of(target.pid)["VmPTE"].split()[0]) < page_tables + 500


def test_old_kernels_and_new_ones_give_the_same_touched_pages():
    pages, wanted = 300_000, {0, 1, 2, 65_535, 65_536, 150_000, 299_999, *range(1000, 3000, 2)}
    with mmap.mmap(-1, pages * PAGE, mmap.MAP_PRIVATE) as area, open("/proc/self/pagemap", "rb") as pagemap:
        area.madvise(mmap.MADV_NOHUGEPAGE)
        for page in wanted:
            area[page * PAGE] = 1
        first = ctypes.addressof(ctypes.c_char.from_buffer(area))
        span = pagemap.fileno(), first, first + pages * PAGE
        searches = [[*touched.by_entries(*span, len(wanted) * PAGE)]]
        with suppress(OSError):  # before Linux 6.7
            searches.append([*touched.by_scan(*span)])
    for ranges in searches:
        assert sorted((at - first) // PAGE for each in ranges for at in range(*each, PAGE)) == sorted(wanted)


@pytest.mark.parametrize("name", [*matrix(programs.SERIES), "uvloop"])
def test_cpu_samples_carry_their_tasks_name_and_labels(start, name):
    python = require(programs.frameworks(), "uvloop") if name == "uvloop" else interpreter(name)
    target = start(python, "busy_tasks.py", *[name] * (name == "uvloop"))
    profile = gather(target.pid, lambda each: min(each.count("work_a"), each.count("work_b")) > 100, rate=3000)
    for side, task_name in ("a", "named"), ("b", target.said):
        found = {(each.labels["side"], each.labels.get("task_name")) for each in profile.within(f"work_{side}")}
        assert found == {(side, task_name)}


@pytest.mark.parametrize("name", ["3.10", "3.12", "3.15"])
def test_a_task_that_is_resumed_all_the_time_is_never_under_a_wrong_label(start, name, scale):
    target = start(interpreter(name), "busy_tasks.py")
    profile = gather(target.pid, scale(1000, 20_000), rate=1000, features=["labels", "auto_labels", "tasks"])
    assert profile.time_by("state", "main").keys() == {"suspended"}
    for step in "ab":
        assert profile.time_by("step", f"wait_{step}").keys() <= {step}


@pytest.mark.parametrize("name", ["3.11", "3.14"])
def test_ten_thousand_tasks_are_dumped_without_a_stop_and_sampled_without_bias(start, name):
    target = start(interpreter(name), "tasks.py", 10_000)
    wait_until_parked(target.pid)
    numbers = [
        task["labels"].get("number") for task in dump(target.pid, "--tasks")["tasks"] if "idle" in functions(task)
    ]
    assert sorted(map(int, numbers)) == list(range(10_000))
    assert "10000 tasks with the same stack" in stillframe("dump", "--pid", target.pid, "--tasks").stdout

    profile = record("--pid", target.pid, "-d", 1, "--tasks")
    assert "held: never" in profile.stderr
    # Each tick reads one task in so many, which then stands for them all: so the sum is off by one such at most.
    suspended = sum(each.time for each in profile.samples if each.labels.get("state") == "suspended")
    assert suspended == pytest.approx(10_000 * profile.message.duration_nanos, rel=1 / 7)
    assert profile.time_by("state", "idle").keys() == {"suspended"}


def test_wall_mode_shows_each_tasks_time_in_await_and_who_waits(start):
    target = start(interpreter("3.13"), "tasks.py")
    wait_until_parked(target.pid)
    profile = gather(target.pid, 300, rate=200, features=["labels", "auto_labels", "tasks"])
    suspended = [sample for sample in profile.samples if sample.labels.get("state") == "suspended"]
    whole = profile.message.duration_nanos * len(target.said)
    assert sum(sample.time for sample in suspended) == pytest.approx(whole, rel=1 / 5)
    assert {each.labels["awaited_by"] for each in suspended if each.labels["task_name"] == "child of gather"} == {
        "gather"
    }
    assert "--mode wall" in stillframe("record", "--pid", target.pid, "--tasks", "--mode", "cpu", status=2).stderr


def test_locals_are_shown_bounded_and_nothing_is_called(start, python, engine):
    target = start(python, "variables.py")
    wait_until_parked(target.pid)
    inner, outer, _ = dump(target.pid, "--locals", "--engine", engine)["threads"][0]["frames"]
    assert outer["locals"] == {"argument": "'first'", "captured": "'second'", "inner": "<function>"}
    assert inner["locals"] == {
        "rest": "(1,)",
        "options": "{'flag': True}",
        "text": "'größe\\n'",
        "data": "b'\\xff'",
        "number": str(-(2**70)),
        "real": "1.5",
        "nothing": "None",
        "nested": "{'a': [1, (2,), {3}], 4: {'b': {'c': {…}}}}",
        "empty": "[(), {}, set(), set()]",
        "many": "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, …]",
        "long": repr("x" * 200 + "…"),
        "cycle": "[[[[…]]]]",
        "trap": "<Trap>",
        "key": "UUID('00000000-0000-0000-0000-000000000001')",
        "captured": "'second'",
    }
    assert "        real = 1.5\n" in stillframe("dump", "--pid", target.pid, "--locals").stdout
    assert "locals" not in dump(target.pid)["threads"][0]["frames"][0] and target.poll() is None


def test_a_process_that_joins_a_recording_has_its_automatic_labels_from_the_first_tick(start):
    shell = start(interpreter("3.12"), "busy_tasks.py", prefix=["sh", "-c", '"$@"; exit', "sh"])
    on_one_cpu = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]  # the helper then runs as soon as it is told
    names = []
    while len(names) < 6 or len(set(names)) < 2:
        profile = record("--pid", shell.pid, "-r", 2000, "--max-hold", "1s", cpu=0.1, prefix=on_one_cpu)
        names += profile.time_by("task_name", "serve")
    assert set(names) == {"named", shell.said}
