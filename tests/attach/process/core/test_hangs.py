"""A core says as much of each wait as memory and registers prove, and shows a deadlock."""

import re

import pytest

from ci import programs
from tests.cores import aborted, dumping, gcore, read
from tests.harness import interpreter, matrix, stillframe

WORDS = "waits_for", "waits_on", "held_by", "held_in"
WITHOUT_DESCRIPTORS = {"read", "socket", "poll", "ppoll", "select", "pselect6", "epoll_wait", "epoll_pwait"}


def words_of(dump):
    return {each.name: {key: getattr(each, key) for key in WORDS if getattr(each, key)} for each in dump.threads}


@pytest.mark.parametrize("name", matrix([*programs.TARGETS, "musl"], ["3.13"]))
def test_a_core_knows_every_wait_but_what_a_descriptor_leads_to(start, tmp_path, name):
    target = start(interpreter(name), "waiting.py", tmp_path, **dumping(tmp_path / "cores"))
    found, warnings = read(aborted(target, tmp_path / "cores"))
    words, truth = words_of(found), target.said | {"locks_a_file": {"waits_for": "lock"}}
    del truth["sends"]  # a call that is interrupted after it has sent something looks like one that has ended
    for thread, wanted in truth.items():
        if (
            wanted["waits_for"] in ("socket", "pipe", "poll", "ppoll", "epoll_wait", "epoll_pwait")
            or thread == "reads_a_terminal"
        ):
            assert words[thread].keys() == {"waits_for"} and words[thread]["waits_for"] in WITHOUT_DESCRIPTORS
        else:
            assert words[thread] == wanted, thread
    assert (found.deadlocks, warnings) == ([], [])


def test_a_gcore_of_a_hung_process_begins_with_its_deadlock(start, tmp_path):
    target = start(interpreter("3.12"), "deadlocked.py", "stuck", **dumping(tmp_path / "cores"))
    text = stillframe("dump", "--core", gcore(target.pid, tmp_path)).stdout
    assert text.splitlines()[2] == "Deadlock: 2 threads wait for each other."
    for waiter, lock, holder in ("pay", "inventory", "restock"), ("restock", "accounts", "pay"):
        assert re.search(
            rf'"{waiter}", in {waiter} \(.*\), waits for .*{lock}.*, which thread \d+ "{holder}" holds', text
        )


@pytest.mark.parametrize("name", matrix([*programs.TARGETS, "musl"], ["3.9"]))
def test_a_core_has_each_kind_of_deadlock_and_no_cycle_that_a_timeout_will_end(start, tmp_path, name):
    target = start(interpreter(name), "deadlocked.py", "kinds", **dumping(tmp_path / "cores"))
    # gcore's stop makes the kernel restart the timed wait under another call's number, which the second core then has.
    for core in gcore(target.pid, tmp_path), aborted(target, tmp_path / "cores"):
        found, _ = read(core)
        names = {each.id: each.name for each in found.threads}
        cycles = sorted(sorted(map(names.get, cycle)) for cycle in found.deadlocks)
        assert cycles == [["reenter"], ["ring0", "ring1", "ring2"], ["supervise", "supervised"]]
        assert words_of(found)["timed"]["held_by"] == "behind_timed"


def test_a_core_says_what_each_task_awaits_but_no_peer(start, tmp_path):
    target = start(interpreter("3.12"), "awaiting_each.py", **dumping(tmp_path / "cores"))
    found, _ = read(aborted(target, tmp_path / "cores"), features=["tasks"])
    wanted = {name: (kind, None if kind == "socket" else on) for name, (kind, on) in target.said.items()}
    assert {each.name: (each.waits_for, each.waits_on) for each in found.tasks}.items() >= wanted.items()
