import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci import programs
from stillframe import Target
from stillframe.attach.process.procfs import Process
from stillframe.attach.target.dump import Look
from stillframe.attach.target.hangs import proven_deadlocks
from stillframe.attach.waits.deadlocks import cycles
from tests.harness import TARGETS, dump, interpreter, matrix, stillframe, wait_until_parked


def names_in(taken):
    names = {thread.id: thread.name for thread in taken.threads}
    return [[names[tid] for tid in cycle] for cycle in taken.deadlocks]


@pytest.mark.parametrize("version", [*programs.TARGETS, "musl"])
def test_a_hung_program_shows_its_deadlock_its_silent_server_and_its_idle_pool(start, version):
    target = start(interpreter(version), "deadlocked.py", "stuck")
    wait_until_parked(target.pid)
    taken = Target(target.pid).dump()
    assert [sorted(cycle) for cycle in names_in(taken)] == [["pay", "restock"]]
    assert {each.name: (each.waits_for, each.waits_on, each.held_by) for each in taken.threads[1:]} == {
        "pay": ("lock", "inventory", "restock"),
        "restock": ("lock", "accounts", "pay"),
        "fetch": ("socket", target.said, None),
        "pool_0": ("work", None, None),
    }


def test_a_deadlock_is_printed_first_with_each_file_and_line(start):
    target = start(interpreter("3.12"), "deadlocked.py", "stuck")
    wait_until_parked(target.pid)
    described = dump(target.pid)
    threads = {each["name"]: each for each in described["threads"]}
    assert described["deadlocks"] == [sorted([threads["pay"]["id"], threads["restock"]["id"]])]
    waiting = {"state": "blocked", "waits_for": "lock", "waits_on": "inventory", "held_by": "restock"}
    assert threads["pay"].items() >= waiting.items() and "held_by" not in threads["fetch"]

    source = (path := TARGETS / "deadlocked.py").read_text().splitlines()

    def sentence(name, lock, holder):
        line = next(number for number, text in enumerate(source, 1) if f"{name} waits here" in text)
        who, other = (f'{threads[each]["id"]} "{each}"' for each in (name, holder))
        return f"  Thread {who}, in {name} ({path}:{line}), waits for the lock {lock}, which thread {other} holds."

    lines = stillframe("dump", "--pid", target.pid).stdout.splitlines()
    assert lines[2] == "Deadlock: 2 threads wait for each other."
    assert {*lines[3:5]} == {sentence("pay", "inventory", "restock"), sentence("restock", "accounts", "pay")}


def test_every_cycle_of_untimed_waits_for_locks_and_threads_is_a_deadlock_and_nothing_else(start, python):
    target = start(python, "deadlocked.py", "kinds")
    wait_until_parked(target.pid)
    found = sorted(map(sorted, names_in(Target(target.pid).dump())))
    assert found == [["reenter"], ["ring0", "ring1", "ring2"], ["supervise", "supervised"]]


@pytest.mark.parametrize("version", matrix(programs.TARGETS, ["3.12", "3.14t"]))
def test_a_busy_program_never_has_a_deadlock(start, version, scale):
    target, with_blockers = Target(start(interpreter(version), "deadlocked.py", "busy").pid), 0
    while with_blockers < scale(10, 2000):
        taken = target.dump()
        assert not taken.deadlocks
        with_blockers += any(thread.blocker for thread in taken.threads)


def test_a_cycle_that_both_passes_find_is_no_deadlock_if_its_threads_wake(start):
    """Two passes over a busy program could each happen to piece the same cycle together from different moments."""
    target = start(interpreter("3.12"), "deadlocked.py", "busy")
    first, second, *_ = Target(target.pid).dump().threads[1:]
    threads, process = [first._replace(blocker=second.id), second._replace(blocker=first.id)], Process(target.pid)

    def look_again():
        before = process.read(f"task/{first.id}/schedstat")
        while process.read(f"task/{first.id}/schedstat") == before:
            time.sleep(0.001)
        return Look(threads, [], [], 0)

    assert proven_deadlocks(process, threads, look_again) == []


@given(st.dictionaries(st.integers(1, 9), st.integers(1, 9)))
def test_cycles_have_exactly_the_threads_that_wait_for_themselves_in_the_end(blockers):
    def comes_back(tid):
        at = tid
        return any((at := blockers.get(at)) == tid for _ in blockers)

    found = cycles(blockers)
    assert sorted(tid for cycle in found for tid in cycle) == sorted(filter(comes_back, blockers))
    assert all([blockers[tid] for tid in cycle] == [*cycle[1:], cycle[0]] for cycle in found)
