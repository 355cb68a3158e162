"""A stop makes the kernel give up on the core file that a thread is writing, so such a thread is never stopped."""

import os
import signal
import subprocess
import time
from contextlib import nullcontext, suppress

import pytest
from ptrace.error import PtraceError

from stillframe import Core, Profiler
from stillframe.attach.process.procfs import Process
from stillframe.attach.reference.stop import StillTraced, stopped
from tests.cores import dumping, left_by
from tests.harness import STILLFRAME, TARGETS, apart, interpreter, status_of, tool, wait_until

PROGRAM = "crashing_when_busy.py"


def is_whole(path):
    return not Core(path).is_cut_off and os.path.getsize(path) > 64 << 20


@pytest.mark.parametrize("why", ["for native frames", "as it cannot be preempted"])
def test_a_target_whose_threads_are_stopped_leaves_a_whole_core(start, tmp_path, why):
    is_native, directory = why == "for native frames", tmp_path / "cores"
    with nullcontext(os.sched_getaffinity(0)) if is_native else apart() as cpus:
        options = dumping(directory, tool("taskset"), "-c", ",".join(map(str, cpus)))
        target = start(interpreter("3.12"), PROGRAM, **options)
        with Profiler(target.pid, rate=2000, max_hold=10, features=["native"] * is_native):
            wait_until(lambda: status_of(target.pid)["TracerPid"] != "0", "the first stop")
            target.stdin.close()
            assert is_whole(left_by(target, directory))


def test_a_launched_command_leaves_a_whole_core(tmp_path):
    options = dumping(directory := tmp_path / "cores")
    flags = ["--native", "--rate", "2000", "--max-hold", "10s", "-o", tmp_path / "p.pb.gz"]
    command = [*STILLFRAME, "record", *flags, "--", *options.pop("prefix"), interpreter("3.12"), TARGETS / PROGRAM]
    with subprocess.Popen(map(str, command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as launcher:
        pid = int(launcher.stdout.readline())
        wait_until(lambda: status_of(pid)["TracerPid"] != "0", "the first stop")
    assert launcher.returncode == 128 + signal.SIGSEGV and is_whole(*directory.iterdir())


def test_the_reference_reader_leaves_a_whole_core(start, tmp_path):
    target = start(interpreter("3.12"), PROGRAM, **dumping(directory := tmp_path / "cores"))
    process = Process(target.pid)
    target.stdin.close()
    with suppress(StillTraced, PtraceError):
        while True:
            with stopped(process, target.pid):
                pass
            time.sleep(0.002)
    assert is_whole(left_by(target, directory))
