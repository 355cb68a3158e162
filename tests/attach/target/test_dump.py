from itertools import product

import pytest

from ci import programs
from tests.harness import (
    dump,
    functions,
    interpreter,
    matrix,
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
    for thread, key in product(seen["threads"], ("waits_for", "waits_on", "waited")):
        thread.pop(key, None)
    assert {thread.pop("name"): thread for thread in seen["threads"]} == {
        name: {**thread, "running": False, "gil": False, "state": "blocked", "labels": {}}
        for name, thread in target.said["threads"].items()
    }


@pytest.mark.parametrize("name", matrix(programs.TARGETS, ["3.9", "3.12", "3.14t"]))
def test_a_busy_thread_is_running_and_holds_the_gil(start, name, engine):
    target = start(interpreter(name), "busy.py", 3, 1)
    wait_until(lambda: functions(dump(target.pid)["threads"][0])[0] == "spin")
    threads = threads_by_name(target.pid, "--engine", engine)
    busy, parked = threads["MainThread"], threads["parked-0"]
    assert functions(busy) == ["spin", "descend", "descend", "descend", "<module>"]
    has_gil = not name.endswith("t")
    assert (busy["id"], busy["running"], busy["gil"], busy["labels"]) == (target.pid, True, has_gil, {"tenant": "acme"})
    assert (parked["running"], parked["gil"], parked["labels"]) == (False, False, {"parked": "0"})


def test_on_musl_the_bytes_before_a_lock_are_not_taken_for_a_waiter_for_the_gil(spawn, engine):
    """They are whatever the allocator has there. Here they equal a word of the GIL: its interval in microseconds."""
    program = "import threading; lock = threading.Lock(); lock.acquire(); print('{}', flush=True); lock.acquire()"
    target = spawn(interpreter("musl"), "-c", program)
    target.hear()
    wait_until_parked(target.pid)
    with open(f"/proc/{target.pid}/syscall") as call, open(f"/proc/{target.pid}/mem", "wb") as memory:
        memory.seek(int(call.read().split()[1], 16) - 20)
        memory.write((5000).to_bytes(8, "little"))
    assert dump(target.pid, "--engine", engine)["threads"][0]["state"] == "blocked"
