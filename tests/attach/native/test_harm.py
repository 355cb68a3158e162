"""Native frames need a stop for each sample of a running thread, which must still do no harm."""

import os
import random
import signal
import time

import pytest

from ci import programs
from stillframe.attach.cpython.runtime import find_runtime
from stillframe.attach.helper.client import Helper
from stillframe.attach.helper.wire import Settings
from stillframe.attach.process.procfs import Process
from tests.chance import at_most
from tests.harness import everyday, gather, interpreter, let_work, status_of, thread_states, wait_until

USUAL = {"readv": "3.9", "readinto": "3.15", "write": "3.11", "send": "3.12", "recv": "3.14t", "recvmsg": "3.10"}


@pytest.mark.parametrize(
    ("call", "version"),
    [
        *(everyday(call, each, when=each == USUAL[call]) for call in USUAL for each in programs.TARGETS),
        *((call, "debian") for call in ("copy_file_range", "getrandom")),  # conda-forge's builds lack these
    ],
)
def test_a_raw_read_or_write_is_not_cut_short(start, call, version):
    target = start(interpreter(version), "long_calls.py", call)
    profile = gather(target.pid, lambda so_far: so_far.count("fill") > 100, rate=1000, features=["native"])
    sizes = wait_until(target.ask, "a call to end")
    assert profile.count("[missing native frames]") > 50
    # One is cut only if a tick catches it in the 100 microseconds before it enters the call.
    assert sum(size != target.said for size in sizes) <= at_most(1000 * 100e-6, len(sizes))


def test_no_call_fails_with_eintr(start):
    target = start(interpreter("3.12"), "blocking.py", "epoll_wait", 100, 1)
    profile = gather(
        target.pid, lambda so_far: so_far.count("loop") > 2000, rate=10_000, mode="wall", features=["native"]
    )
    report = target.ask()
    assert profile.count("epoll_wait") and report["overruns"] and report["eintr"] == 0


def test_target_runs_on_after_the_tracer_is_killed_at_any_moment(target, scale):
    chance, runtime = random.Random(1), find_runtime(Process(target.pid))
    for _ in range(scale(10, 1000)):
        with Helper([]) as helper:
            helper.watch(target.pid)
            helper.set_runtime(runtime)
            helper.start(Settings(period=100_000, max_hold=10**10, native=True))
            wait_until(lambda: status_of(target.pid)["TracerPid"] != "0", "the first stop")
            time.sleep(chance.uniform(0, 0.002))
            os.kill(helper.pid, signal.SIGKILL)
        wait_until(
            lambda: status_of(target.pid)["TracerPid"] == "0" and "t" not in thread_states(target.pid), "its release"
        )
    let_work(target.pid, 0.03)
