"""What a blocked thread waits for, in a dump and in wall mode."""

import os
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from ci import programs
from stillframe import Profiler, Target
from tests.harness import (
    Recorded,
    gather,
    interpreter,
    matrix,
    record,
    require_root,
    thread_states,
    tool,
    wait_until,
    wait_until_parked,
)

WORDS = "waits_for", "waits_on", "held_by", "held_in"


@pytest.fixture
def waiting(start, tmp_path):
    def waiting(version="3.12", **options):
        target = start(interpreter(version), "waiting.py", tmp_path, **options)
        wait_until_parked(target.pid)
        assert len(target.said) > 40
        return target

    return waiting


def dumped(target, **options):
    threads = Target(target.pid).dump(**options).threads
    found = {each.name: {key: getattr(each, key) for key in WORDS if getattr(each, key)} for each in threads}
    return {name: found[name] for name in target.said}


def switches(pid):
    return {tid: Path(f"/proc/{pid}/task/{tid}/schedstat").read_text() for tid in os.listdir(f"/proc/{pid}/task")}


@pytest.mark.parametrize("version", [*programs.TARGETS, "musl"])
def test_a_dump_says_what_each_thread_waits_for_and_no_more_than_can_be_proved(waiting, version, scale):
    target = waiting(version)
    assert dumped(target) == target.said
    if scale(version in ("3.9", "3.12", "3.14t"), True):
        assert dumped(target, engine="python") == target.said


@pytest.mark.parametrize("version", matrix(programs.TARGETS, ["3.12"]))
def test_wall_mode_says_the_same_and_wakes_nobody(waiting, version):
    target = waiting(version)
    before, found = switches(target.pid), {}
    for sample in gather(target.pid, 2000, mode="wall").samples:
        words = {key: sample.labels[key] for key in WORDS if key in sample.labels}
        found.setdefault(sample.labels.get("thread_name"), []).append((sample.count, len(words), words))
    # A search that has no time in one tick is made in a later one. Until then less is said, but nothing false.
    assert {name: max(found[name], key=lambda each: each[1])[2] for name in target.said} == target.said
    assert all(words.items() <= truth.items() for name, truth in target.said.items() for *_, words in found[name])
    assert switches(target.pid) == before


def test_a_sleeper_is_read_once_for_each_sleep_and_its_descriptors_are_never_opened(start, tmp_path):
    target = start(interpreter("3.12"), "deadlocked.py", "stuck")
    wait_until_parked(target.pid)
    calls = "trace=pread64,openat,pidfd_getfd"
    tracing = tool("strace"), "-f", "--seccomp-bpf", "-y", "-e", calls, "-o", tmp_path / "calls"
    assert record("--pid", target.pid, "--mode", "wall", "-d", 1, prefix=tracing).taken > 50
    calls = (tmp_path / "calls").read_text()
    reads = Counter(re.findall(r"pread64\(\d+</proc/\d+/task/(\d+)/syscall>", calls))
    assert reads.keys() == {*os.listdir(f"/proc/{target.pid}/task")}
    assert max(reads.values()) <= 2  # once more if the target's imports become known after the first tick
    assert not re.search(r"pidfd_getfd|openat\(.*/fd/\d", calls)


@pytest.mark.parametrize(
    ("begin", "wait"),
    [
        ("s.Popen('cat')", "wait(6000)"),
        ("m.get_context('fork').Process(target=t.sleep, args=[6000]); child.start()", "join(6000)"),
        ("m.get_context('forkserver').Process(target=t.sleep, args=[6000]); child.start()", "join()"),
    ],
)
@pytest.mark.parametrize("version", matrix(programs.TARGETS, ["3.12"]))
def test_a_wait_for_a_child_that_polls_is_no_sleep_and_no_pipe(spawn, version, begin, wait):
    python, imports = interpreter(version), "import multiprocessing as m, subprocess as s, time as t"
    script = f"{imports}; child = {begin}; print(child.pid, flush=True); child.{wait}"
    child = (target := spawn(python, "-c", script)).hear()
    wait_until(
        lambda: (main := Target(target.pid).dump().threads[0]).waits_for == "process" and main.waits_on == str(child)
    )


def test_calls_that_a_stop_has_interrupted_are_still_known_and_a_stopped_thread_is_in_none(waiting):
    target = waiting("3.11")
    target.send_signal(signal.SIGSTOP)
    wait_until(lambda: thread_states(target.pid) == {"T"})
    assert dumped(target)["receives_with_timeout"] == {}
    target.send_signal(signal.SIGCONT)
    wait_until_parked(target.pid)
    assert dumped(target) == target.said


def test_peers_are_found_in_another_network_namespace(waiting):
    require_root()
    loopback = (
        "import fcntl,socket; fcntl.ioctl(socket.socket(), 0x8914, b'lo'.ljust(16, b'\\0') + b'\\x41' + bytes(23))"
    )
    script = f'"$0" -c "{loopback}" && exec "$0" "$@"'
    target = waiting(prefix=[tool("unshare"), "--net", "sh", "-c", script])
    found = dumped(target)
    # Only sock_diag shows a Unix socket's peer, and only in our own namespace.
    assert found.pop("serves_locally") == found.pop("receives_locally") == {"waits_for": "socket"}
    assert found.pop("epolls_beside_a_wake_up_channel") == {"waits_for": "epoll_wait"}
    assert found.items() <= target.said.items()


def test_a_server_that_stops_listening_does_not_give_its_clients_away(start):
    target = start(interpreter("3.12"), "draining.py")
    with Profiler(target.pid, mode="wall", buffer=0) as profiler:
        recording = profiler.start_recording(keep_totals=True)

        def waiting_time(name, **labels):
            return recording.profile().filter(thread_name=name, waits_for="socket", **labels).total

        wait_until(lambda: waiting_time("early", waits_on="client"))
        target.ask()
        wait_until(lambda: waiting_time("late") > 0.3e9)
        assert {each.labels.get("waits_on") for each in Recorded.of(recording.profile()).samples} == {"client", None}


def test_a_dump_says_how_long_a_thread_has_waited(waiting):
    began = time.monotonic()
    target = waiting()
    parked = time.monotonic()
    time.sleep(0.3)
    asked = time.monotonic()
    threads = Target(target.pid).dump().threads
    # A busy kernel may move a sleeping thread to another CPU, and then zeroes its note of when that thread last ran.
    notes = {each.id: Path(f"/proc/{target.pid}/task/{each.id}/sched").read_text() for each in threads}
    times = [each.waited for each in threads if not re.search(r"se\.exec_start\s*:\s*0\.0+$", notes[each.id], re.M)]
    assert len(times) > len(threads) / 2
    # The scheduler's clock leaves out the time that a hypervisor takes, so only the upper bound is tight.
    assert (asked - parked) / 4 < min(times) and max(times) < time.monotonic() - began
