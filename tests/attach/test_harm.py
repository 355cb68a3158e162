"""Never harm the target."""

import os
import random
import signal
import statistics
import subprocess
import threading
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from attach.helper import Helper
from attach.procfs import Process
from attach.runtime import find_runtime
from attach.slow.stop import Stop
from attach.wire import Settings
from tests.harness import (
    apart,
    cpu_limited_cgroup,
    dump,
    finished,
    functions,
    helper_of,
    interpreter,
    record,
    start_recording,
    status_of,
    stillframe,
    thread_states,
    tool,
    wait_until,
    wait_until_parked,
)

FAST = ("--rate", 10_000, "--max-hold", "10s")


@pytest.fixture
def start(start):
    """Stops are what could do harm, so every target here is one that has to be stopped."""
    with apart() as cpus:
        yield partial(start, prefix=[tool("taskset"), "-c", *cpus])


@pytest.fixture
def busy(start):
    return start(interpreter("3.11"), "busy.py", 300)


def assert_runs_freely(pid):
    wait_until(lambda: status_of(pid)["TracerPid"] == "0" and thread_states(pid) == {"R"}, "its release", 5)


def assert_makes_progress(pid):
    process = psutil.Process(pid)
    before = process.cpu_times().user
    wait_until(lambda: process.cpu_times().user > before + 0.03, "it to use CPU", 5)


def test_target_runs_on_after_the_tracer_is_killed_at_any_moment(busy, engine, scale):
    chance, runtime, caught_tracing = random.Random(1), find_runtime(Process(busy.pid)), 0
    for _ in range(scale(100, 1000) if engine == "c" else scale(5, 50)):
        with Helper(engine, [], print) as helper:
            helper.add(runtime)
            helper.start(Settings(period=100_000, max_hold=10**10))
            wait_until(lambda: status_of(busy.pid)["TracerPid"] != "0", "the first stop")
            time.sleep(chance.uniform(0, 0.002))
            os.kill(helper.pid, signal.SIGSTOP)  # only to learn where the kill lands
            wait_until(lambda: thread_states(helper.pid) == {"T"})
            caught_tracing += status_of(busy.pid)["TracerPid"] != "0"
            os.kill(helper.pid, signal.SIGKILL)
        assert_runs_freely(busy.pid)
    assert caught_tracing > 0
    assert_makes_progress(busy.pid)


def test_target_runs_on_and_the_helper_ends_after_the_profiler_is_killed(busy, spawn, tmp_path, engine, scale):
    chance = random.Random(2)
    for _ in range(scale(5, 1000) if engine == "c" else scale(2, 20)):
        recording = start_recording(spawn, tmp_path / "p.pb.gz", "--pid", busy.pid, *FAST, "--engine", engine)
        helper = helper_of(recording)
        time.sleep(chance.uniform(0, 0.03))
        chance.choice([os.kill, os.killpg])(recording.pid, signal.SIGKILL)
        recording.communicate()  # the helper shares its stderr, so this waits for both
        wait_until(lambda: not Path(f"/proc/{helper.pid}/exe").exists(), "the helper's end")  # noqa: B023
        assert_runs_freely(busy.pid)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_target_runs_on_while_the_profiler_is_suspended(busy, spawn, tmp_path, engine, send, scale):
    path = tmp_path / "p.pb.gz"
    recording = start_recording(spawn, path, "--pid", busy.pid, "--rate", 2000, "--max-hold", "10s", "--engine", engine)
    wait_until(lambda: status_of(busy.pid)["TracerPid"] != "0", "the first stop")
    for _ in range(scale(4, 100)):
        send(recording.pid, signal.SIGSTOP)
        wait_until(lambda: thread_states(recording.pid) == {"T"})
        assert_makes_progress(busy.pid)
        assert "T" not in thread_states(helper_of(recording).pid)
        send(recording.pid, signal.SIGCONT)
    recording.send_signal(signal.SIGINT)
    assert finished(recording, path).count("spin") > 0


@pytest.mark.parametrize("call", ["epoll_wait", "epoll_wait_with_gil", "recv"])
def test_no_call_fails_with_eintr(start, call, engine, scale):
    target = start(interpreter("3.12"), "blocking.py", call, 100 if engine == "c" else 1500, 1)
    profile = record("--pid", target.pid, "-d", scale(1.5, 20), *FAST, "--mode", "wall", "--engine", engine)
    report = target.ask()
    overruns = sorted(report["overruns"])
    print(f"\n{len(overruns)} calls, overrun: median {statistics.median(overruns):.6f}, most {overruns[-1]:.6f}")
    assert "held: never" not in profile.stderr and len(overruns) > 50
    assert report["eintr"] == 0


@pytest.mark.parametrize("call", ["epoll_wait", "epoll_wait_with_gil", "recv"])
def test_a_sleeping_thread_is_not_woken_so_its_timeout_cannot_stretch(start, call, engine):
    target = start(interpreter("3.12"), "blocking.py", call, 0, 60_000)
    wait_until_parked(target.pid, [target.pid])
    before = Path(f"/proc/{target.pid}/schedstat").read_text()
    profile = record("--pid", target.pid, "-d", 0.3, "--rate", 1000, "--mode", "wall", "--engine", engine)
    assert profile.count("loop") > 10
    assert Path(f"/proc/{target.pid}/schedstat").read_text() == before


def test_a_long_system_call_is_sampled_without_being_cut_short(start):
    target = start(interpreter("3.12"), "long_calls.py")
    profile = record("--pid", target.pid, "-d", 1.5, "--rate", 200)
    sizes = target.ask()
    assert profile.count("fill") > 100 and len(sizes) > 3
    assert sum(size != target.said for size in sizes) <= 1  # one may be caught on its way in


def test_every_queued_real_time_signal_arrives_exactly_once(start, spawn, tmp_path, engine):
    target = start(interpreter("3.12"), "signals.py")
    path = tmp_path / "p.pb.gz"
    recording = start_recording(spawn, path, "--pid", target.pid, *FAST, "--engine", engine)
    wait_until(lambda: status_of(target.pid)["TracerPid"] != "0", "the first stop")
    for _ in range(2000):
        os.kill(target.pid, signal.SIGRTMIN)
        time.sleep(0.0002)
    recording.send_signal(signal.SIGINT)
    assert finished(recording, path).taken > 20
    wait_until(lambda: int(status_of(target.pid)["ShdPnd"], 16) == 0, "the queue to drain")
    assert target.ask() == 2000


def test_a_target_that_someone_else_stopped_stays_stopped(busy, spawn, tmp_path, engine, scale):
    path = tmp_path / "p.pb.gz"
    recording = start_recording(spawn, path, "--pid", busy.pid, *FAST, "--mode", "wall", "--engine", engine)
    for _ in range(scale(20, 500)):
        os.kill(busy.pid, signal.SIGCONT)
        time.sleep(0.01)
        os.kill(busy.pid, signal.SIGSTOP)
        assert os.waitid(os.P_PID, busy.pid, os.WSTOPPED).si_status == signal.SIGSTOP
        wait_until(lambda: thread_states(busy.pid) == {"T"}, "the stop", 5)
    recording.send_signal(signal.SIGINT)
    assert finished(recording, path).count("spin") > 0
    assert functions(dump(busy.pid)["threads"][0])[0] == "spin"
    assert thread_states(busy.pid) == {"T"}


def test_the_targets_parent_sees_nothing_but_its_true_exit(start, spawn, tmp_path, engine):
    target = start(interpreter("3.12"), "lifecycle.py")
    path = tmp_path / "p.pb.gz"
    recording = start_recording(spawn, path, "--pid", target.pid, *FAST, "--engine", engine)
    for _ in range(500):
        assert os.waitid(os.P_PID, target.pid, os.WSTOPPED | os.WCONTINUED | os.WEXITED | os.WNOHANG) is None
        time.sleep(0.001)
    target.communicate("exit\n")
    assert target.returncode == 3
    assert finished(recording, path).count("first") > 0


def test_a_target_killed_at_any_moment_is_reaped_and_ends_the_recording(start, spawn, tmp_path, engine, scale):
    for _ in range(scale(4, 100)):
        target = start(interpreter("3.12"), "busy.py", 300)
        recording = start_recording(spawn, tmp_path / "p.pb.gz", "--pid", target.pid, *FAST, "--engine", engine)
        wait_until(lambda: status_of(target.pid)["TracerPid"] != "0", "a stop")  # noqa: B023
        target.kill()
        assert target.wait(10) == -signal.SIGKILL
        finished(recording, tmp_path / "p.pb.gz")


@pytest.mark.parametrize("seconds", [0.002, 1000])
def test_a_thread_in_vfork_never_hangs_us(start, tmp_path, engine, seconds):
    target = start(interpreter("3.12"), "vfork.py", tmp_path / "fifo", seconds)
    wait_until(lambda: thread_states(target.pid) == {"D"})
    profile = record("--pid", target.pid, "-d", 1, *FAST, "--mode", "wall", "--engine", engine)
    assert profile.count("spawn") > 0.5 * profile.taken > 0
    assert functions(dump(target.pid, "--engine", engine)["threads"][0])[-1] == "<module>"
    assert status_of(target.pid)["TracerPid"] == "0"
    if seconds < 1:
        for _ in range(1000):  # more rounds than it can have made by now
            target.hear()


def test_an_exec_that_kills_a_thread_which_we_trace_hangs_nobody(start, spawn, tmp_path, engine, scale):
    target = start(interpreter("3.14t"), "reexec.py", scale(15, 300))
    recording = start_recording(spawn, tmp_path / "p.pb.gz", "--pid", target.pid, *FAST, "--engine", engine)
    recording.wait(scale(60, 200))
    assert target.wait(10) == 7
    assert finished(recording, tmp_path / "p.pb.gz").count("replace") > 0


def test_the_python_engine_seizes_and_releases_a_thread_whose_exec_waits_for_it(start):
    """A recording seldom meets that moment."""

    def reap(tid):
        os.waitid(os.P_PID, tid, os.WEXITED | os.WNOHANG)

    target = start(interpreter("3.12"), "lifecycle.py")
    _, sleeper, caller = Process(target.pid).tids()
    wait_until_parked(target.pid, [sleeper])
    late = Stop(target.pid, sleeper, reap, [])
    print("exec-from-thread", interpreter("3.12"), file=target.stdin, flush=True)
    wait_until(lambda: status_of(target.pid, sleeper)["State"][0] == "Z", "the exec to kill the traced thread")
    began = time.monotonic()
    (rescue := threading.Timer(20, reap, [sleeper])).start()
    stop = Stop(target.pid, caller, reap, [late])
    rescue.cancel()
    assert time.monotonic() < began + 20
    while not stop.is_over:
        if stop.has_arrived():
            stop.release()
    assert status_of(target.pid)["TracerPid"] == "0" and target.wait(10) == 7


def test_a_tracer_that_holds_the_target_is_named_and_nonblocking_still_works(busy, spawn, tmp_path):
    tracer = spawn(tool("strace"), "-o", os.devnull, "-p", busy.pid, stderr=subprocess.DEVNULL)
    wait_until(lambda: status_of(busy.pid)["TracerPid"] == str(tracer.pid))
    for command in ["record", "-d", 1, "-o", tmp_path / "p.folded"], ["dump"]:
        assert f"traced by strace (PID {tracer.pid})" in stillframe(*command, "--pid", busy.pid, status=1).stderr
    assert f"strace (PID {tracer.pid})" in stillframe("doctor", "--pid", busy.pid, status=1).stdout
    assert record("--pid", busy.pid, "-d", 0.3, "--nonblocking").count("spin") > 0


def test_a_tracer_can_get_in_during_a_recording_and_its_time_is_counted_as_dropped(busy, spawn, tmp_path):
    path = tmp_path / "p.pb.gz"
    recording = start_recording(spawn, path, "--pid", busy.pid, "--rate", 20)
    while status_of(busy.pid)["TracerPid"] in ("0", str(helper_of(recording).pid)):
        tracer = spawn(tool("strace"), "-o", os.devnull, "-p", busy.pid, stderr=subprocess.DEVNULL)
        wait_until(lambda: tracer.poll() or status_of(busy.pid)["TracerPid"] == str(tracer.pid))  # noqa: B023
    assert f"traced by strace (PID {tracer.pid})" in recording.stderr.readline()
    tracer.terminate()
    time.sleep(0.5)
    recording.send_signal(signal.SIGINT)
    profile = finished(recording, path)
    assert profile.taken > 0
    assert f"dropped: {profile.dropped} could not be stopped, as under another tracer" in profile.comments


def test_a_thread_on_our_own_processor_is_read_without_a_stop(busy):
    def stops():
        return int(status_of(busy.pid)["voluntary_ctxt_switches"])

    before, (cpu,) = stops(), os.sched_getaffinity(busy.pid)
    profile = record("--pid", busy.pid, "-d", 0.5, "-r", 500, prefix=["taskset", "-c", str(cpu)])
    assert profile.time_by("tenant", "spin").keys() == {"acme"} and stops() - before < 0.2 * profile.taken
    before = stops()
    profile = record("--pid", busy.pid, "-d", 0.5, "-r", 500)
    assert stops() - before > 0.8 * profile.taken > 0


def test_two_profilers_share_a_target(busy, spawn, tmp_path):
    paths = [tmp_path / "one.pb.gz", tmp_path / "two.pb.gz"]
    recordings = [start_recording(spawn, path, "--pid", busy.pid, "-d", 1) for path in paths]
    for recording, path in zip(recordings, paths, strict=True):
        assert finished(recording, path).count("spin") > 60
    assert_runs_freely(busy.pid)


def test_holds_that_keep_passing_the_limit_end_the_stops_but_not_the_recording(busy, engine):
    profile = record("--pid", busy.pid, "-d", 1, "--max-hold", "1us", "--engine", engine)
    assert "now read without stopping" in profile.stderr and " in 5 stops" in profile.stderr
    assert profile.count("spin") > 10 and "read without stops" in profile.comments[0]


def test_a_throttled_profiler_gives_up_stopping_and_doctor_foresees_it(start):
    deep = start(interpreter("3.12"), "busy.py", 5000)  # so that most of our time, and our throttling, is in holds
    with cpu_limited_cgroup(0.2) as prefix:
        profile = record("--pid", deep.pid, "-d", 4, "--rate", 10_000, prefix=prefix)
        advice = stillframe("doctor", prefix=prefix).stdout
    assert "now read without stopping" in profile.stderr
    assert "limited to 0.2 CPUs" in advice and "resources.limits.cpu" in advice
