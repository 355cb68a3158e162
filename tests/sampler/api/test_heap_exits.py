"""What becomes of the heap of a process that ends while its command goes on."""

import errno
import json
import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

from stillframe import HeapProfiler
from tests.chance import estimate_near
from tests.harness import STILLFRAME, TARGETS, Recorded, free_port, get, interpreter, record, stillframe, wait_until

MB = 10**6
PIDFD_OPEN = 434


def megabytes(amount):
    """Blocks of 10 MB and more are always sampled, so only what else a Python holds is left to chance."""
    return pytest.approx(amount * MB + 4 * MB, abs=5 * MB)


@pytest.fixture
def launched(spawn, tmp_path):
    """A master of 50 MB, behind a shell, that forks a worker for each line. `.target` is its PID."""

    def launched(*flags, arguments=(), prefix=()):
        command = "sh", "-c", '"$@"; exit $?', "sh", interpreter("3.12"), TARGETS / "mortal.py", *arguments
        heap = *STILLFRAME, "heap", "--interval", "64k", "-o", tmp_path / "end.pb.gz", *flags
        launcher = spawn(*prefix, *heap, "--", *command, stderr=subprocess.PIPE)
        launcher.target = launcher.hear()
        return launcher

    return launched


def finish(launcher):
    launcher.stdin.close()
    assert launcher.wait() == 0
    return launcher.stderr.read()


def saved_apart(directory):
    return {path.name for path in directory.iterdir()} - {"end.pb.gz"}


@pytest.mark.parametrize("flags", [["--subprocesses"], []])
def test_exited_workers_are_not_live_and_hold_no_descriptor_but_their_allocations_count_once(launched, tmp_path, flags):
    launcher = launched(*flags)
    process = psutil.Process(launcher.pid)
    before = process.num_fds()
    for _ in range(20):
        launcher.ask("allocate(10)")
    wait_until(lambda: process.num_fds() <= before, "their tables to be closed", timeout=20)
    finish(launcher)
    profile = Recorded(tmp_path / "end.pb.gz")
    assert profile.sum("inuse_space", "allocate") == pytest.approx(50 * MB, rel=0.02) and not saved_apart(tmp_path)
    assert profile.sum("alloc_space", "allocate") == pytest.approx((250 if flags else 50) * MB, rel=0.02)
    assert profile.sum("alloc_space", "allocate", pid="exited") == pytest.approx(200 * MB * len(flags), rel=0.02)


def test_a_killed_workers_last_heap_is_saved_apart_at_once_and_a_kill_loop_leaves_ten(launched, tmp_path):
    launcher = launched("--subprocesses", arguments=["zombies"])
    for routine in "die('SIGTERM')", "os._exit(3)", "os.execlp('sh', 'sh', '-c', 'kill -9 $$')":
        launcher.ask(routine)
    worker = launcher.ask("allocate(30), die('SIGKILL')")
    said = next(line for line in launcher.stderr if line.startswith("Process"))
    path = tmp_path / f"end.killed-{worker}.pb.gz"
    assert said == f"Process {worker} was killed by SIGKILL. Wrote its last heap to {path}\n"
    assert Recorded(path).sum("inuse_space", pid=str(worker)) == megabytes(80) and saved_apart(tmp_path) == {path.name}
    workers = [launcher.ask("ctypes.string_at(0)") for _ in range(12)]
    next(line for line in launcher.stderr if line.startswith(f"Process {workers[-1]} "))
    os.kill(launcher.target, signal.SIGKILL)
    assert launcher.wait() == 137
    assert saved_apart(tmp_path) == {f"end.killed-{each}.pb.gz" for each in workers[-10:]}
    assert Recorded(tmp_path / "end.pb.gz").sum("inuse_space") == megabytes(50)


def test_of_workers_whose_ending_is_unknown_the_largest_with_no_shutdown_are_saved(launched, without_call, tmp_path):
    launcher = launched("--subprocesses", arguments=["ignoring"], prefix=without_call(PIDFD_OPEN, errno.ENOSYS))
    endings = {10: "os._exit(0)", 20: "os._exit(0)", 30: "os._exit(0)", 40: "die('SIGKILL')", 50: "sys.exit()"}
    forks = (f"os.fork() or (allocate({size}), time.sleep(2), {ending})" for size, ending in endings.items())
    launcher.ask(f"{', '.join(forks)}, os.wait()")  # with SIGCHLD ignored it waits for all, and then fails
    assert "may have been killed" in finish(launcher)
    assert all(re.fullmatch(r"end\.unknown-\d+\.pb\.gz", name) for name in saved_apart(tmp_path))
    sizes = sorted(Recorded(tmp_path / name).sum("inuse_space") for name in saved_apart(tmp_path))
    assert sizes == [megabytes(70), megabytes(80), megabytes(90)]


def test_of_pythons_that_a_script_runs_in_turn_only_the_last_is_live():
    script = '"$0" -c "kept = bytes(10**8)"; "$0" -c "kept = bytes(3 * 10**7)"; exit'
    profile = record("--interval", "64k", "--", "sh", "-c", script, interpreter("3.12"), command="heap")
    assert profile.sum("inuse_space") == megabytes(30) and profile.sum("alloc_space") > 130 * MB


def test_the_library_gives_the_last_heap_of_a_spawned_python_that_was_killed():
    script = """import os, signal, subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "import os; kept = bytes(10**8); os.kill(os.getpid(), 9)"])
os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
signal.pause()"""
    heard, command = [], [interpreter("3.12"), "-c", script]
    with HeapProfiler(command=command, interval=1 << 16, subprocesses=True, on_killed=heard.append) as heap:
        try:
            (last,) = wait_until(lambda: heard)
        finally:
            heap.command.send_signal(signal.SIGKILL)
        assert heap.killed == [last] and last.cause == "SIGKILL" and last.pid != heap.pid
        assert last.profile.total == megabytes(100) and heap.profile().total < 20 * MB


def test_a_program_that_follows_an_exec_is_not_given_the_stacks_of_the_one_before():
    script = """import os, signal, sys
def {0}(): return bytes(10**8)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])  # pause() would miss one that comes just before it
kept = {0}()
signal.sigwait([signal.SIGUSR1])
os.execv(sys.executable, sys.argv[1:])"""
    first, second = map(script.format, ("first", "second"))
    python = interpreter("3.12")
    with HeapProfiler(command=[python, "-c", first, python, "-c", second], interval=5 * MB, subprocesses=True) as heap:
        try:
            wait_until(lambda: Recorded.of(heap.profile()).sum("inuse_space", "first"))
            heap.command.send_signal(signal.SIGUSR1)
            wait_until(lambda: Recorded.of(heap.profile()).sum("inuse_space", "second"), timeout=20)
            profile = Recorded.of(heap.profile())
        finally:
            heap.command.send_signal(signal.SIGKILL)
    assert profile.sum("inuse_space", "first") == 0 and profile.sum("alloc_space", "first", pid="exited") > 99 * MB


def test_the_totals_of_exited_workers_lose_their_stacks_rather_than_grow_without_bound(monkeypatch):
    monkeypatch.setattr("stillframe.sampler.sources.heap._MAX_EXITED_FRAMES", 20)
    script = """import os
for number in range(30):
    os.fork() or exec(f"def made{number}(): bytes(10**7)\\nmade{number}(); os._exit(0)")
    os.wait()"""
    with HeapProfiler(command=[interpreter("3.12"), "-c", script], subprocesses=True) as heap:
        assert heap.command.wait(60) == 0
        exited = [each for each in Recorded.of(heap.profile()).samples if each.labels["pid"] == "exited"]
    assert 1 < len(exited) < 20 and sum(each.values["alloc_space"] for each in exited) == pytest.approx(
        305 * MB, abs=6 * MB
    )


def test_two_snapshots_by_the_pid_that_is_printed_show_a_gunicorn_workers_growth(spawn, tmp_path):
    (tmp_path / "shop.py").write_text("""kept = []
def application(environ, start_response):
    kept.extend([bytes(24_000) for _ in range(int(environ["PATH_INFO"][1:]))])
    start_response("200 OK", [("Content-Length", "2")])
    return [b"ok"]""")
    server = sys.executable, "-m", "gunicorn", "--bind", f"127.0.0.1:{(port := free_port())}", "shop"
    launcher = spawn(*STILLFRAME, "heap", "--interval", "32k", "--", *server, stderr=subprocess.PIPE, cwd=tmp_path)
    pid = re.search(r"heap --pid (\d+)", launcher.stderr.readline())[1]
    for name, count in ("a.pb.gz", 0), ("b.pb.gz", 1000):
        wait_until(lambda: get(port, f"/{count}"))  # noqa: B023
        stillframe("heap", "--pid", pid, "-o", name, cwd=tmp_path)
    (group,) = json.loads(stillframe("diff", "a.pb.gz", "b.pb.gz", "--json", cwd=tmp_path).stdout)["groups"]
    first = group["functions"][0]
    assert first["file"].endswith("shop.py") and not first["self"]["noise"]
    assert first["self"]["after"] - first["self"]["before"] == estimate_near(24 * MB, 24 * MB / 2**15)
