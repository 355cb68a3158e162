"""Who is in a waiter's way."""

import os
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from ci import programs
from stillframe import Profiler
from tests.harness import Recorded, apart, free_port, gather, get, interpreter, matrix, require, tool, wait_until


def holders(profile, **labels):
    found = Counter()
    for sample in profile.samples:
        if sample.labels.items() >= labels.items() and "held_by" in sample.labels:
            found[sample.labels["held_by"], sample.labels["held_in"]] += sample.count
    return found


@pytest.mark.parametrize("version", matrix([name for name in programs.TARGETS if not name.endswith("t")]))
@pytest.mark.parametrize("is_apart", [False, True])
def test_a_thread_that_waits_for_the_gil_names_its_holder_by_endpoint_or_else_by_name(start, version, is_apart):
    usual = {("/export", "render_csv"), ("second", "reindex"), ("second", "[garbage collection]")}
    rare = {("/export", "first"), ("second", "second"), ("second", "collect"), ("MainThread", "<module>")}
    with apart() if is_apart else nullcontext(os.sched_getaffinity(0)) as cpus:
        target = start(interpreter(version), "holding.py", "gil", preexec_fn=lambda: os.sched_setaffinity(0, cpus))
        profile = gather(target.pid, lambda seen: holders(seen, thread_name="waiter").keys() >= usual, mode="wall")
    assert holders(profile, thread_name="waiter").keys() <= usual | rare
    assert not any(name == "second" for name, _ in holders(profile, thread_name="second"))
    assert holders(profile) == holders(profile, state="waiting for the GIL")


@pytest.mark.parametrize("kind", ["lock", "rlock"])
def test_a_locks_holder_is_looked_at_again_while_the_waiter_sleeps(start, python, kind):
    target, phases = start(python, "holding.py", kind), {("/export", "first_phase"), ("/export", "second_phase")}

    def has_seen_both(profile):
        found = holders(profile, thread_name="waiter", waits_on="gate")
        return all(found[phase] >= 5 for phase in phases)

    profile = gather(target.pid, has_seen_both, mode="wall")
    assert holders(profile, waits_on="gate").keys() <= phases | {("/export", "first")}


def listens(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@pytest.mark.alone
def test_each_part_of_a_request_is_within_five_points_of_the_servers_own_timing(spawn, start, tmp_path, scale):
    port, is_over = free_port(), threading.Event()
    flags = "--bind", "127.0.0.1", "--port", port, "--save", "", "--enable-debug-command", "yes"
    spawn(tool("redis-server"), *flags, cwd=tmp_path)
    wait_until(lambda: listens(port))
    server = start(require(programs.frameworks(), "Flask and redis-py"), "checkout.py", port)

    def keep_asking(path):
        while not is_over.is_set():
            get(server.said, path)

    with Profiler(server.pid, mode="wall", rate=300, buffer=0, max_hold=10) as profiler, ThreadPoolExecutor() as pool:
        recording = profiler.start_recording(keep_totals=True)
        neighbours = [pool.submit(keep_asking, path) for path in ("/export", "/restock")]
        try:
            for _ in range(scale(25, 200)):
                get(server.said, "/checkout")
        finally:
            is_over.set()
        assert [each.result() for each in neighbours] == [None, None]
        profile, truth = Recorded.of(recording.cut()), server.ask()

    def share(**labels):
        return profile.sum("wall", "timed_work", endpoint="/checkout", **labels) / profile.sum("wall", "timed_work")

    gil = share(state="waiting for the GIL")
    found = {
        "cpu": share(state="running"),
        "socket": share(waits_for="socket", waits_on=f"127.0.0.1:{port}"),
        "lock": share(waits_for="lock", waits_on="stock", held_by="/restock"),
        "rest": gil + share(state="waiting for a CPU"),
    }
    truth["rest"] = truth["all"] - truth["cpu"] - truth["socket"] - truth["lock"]
    truth = {key: time / truth["all"] for key, time in truth.items()}
    assert found == pytest.approx({key: truth[key] for key in found}, abs=0.05)
    # The kernel's count of the wait for a CPU includes time in which the thread could not have had the GIL anyway.
    assert truth["rest"] - truth["cpu_wait"] - 0.05 < gil < truth["rest"] + 0.05
    assert share(state="waiting for the GIL", held_by="/export", held_in="render_csv") > 0.7 * gil > 0
