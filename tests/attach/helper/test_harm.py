"""Never harm the target."""

import errno
import itertools
import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pytest

from stillframe import Profiler
from stillframe.attach.cpython.runtime import find_runtime
from stillframe.attach.helper.client import Helper
from stillframe.attach.helper.wire import Settings
from stillframe.attach.process.procfs import Process
from tests.chance import at_most
from tests.harness import (
    TARGETS,
    apart,
    cpu_cgroup,
    dump,
    finished,
    functions,
    gather,
    helper_of,
    interpreter,
    let_work,
    record,
    require_root,
    start_recording,
    status_of,
    stillframe,
    thread_states,
    tool,
    wait_until,
    wait_until_parked,
)

WAITID = 247  # x86-64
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
    wait_until(lambda: status_of(pid)["TracerPid"] == "0" and thread_states(pid) == {"R"}, "its release")


def assert_makes_progress(pid):
    let_work(pid, 0.03)


def test_target_runs_on_after_the_tracer_is_killed_at_any_moment(busy, scale):
    chance, runtime, caught_tracing = random.Random(1), find_runtime(Process(busy.pid)), 0
    for round_ in itertools.count():
        if round_ >= scale(40, 1000) and caught_tracing:
            break
        with Helper([]) as helper:
            helper.watch(busy.pid)
            helper.set_runtime(runtime)
            helper.start(Settings(period=100_000, max_hold=10**10))
            wait_until(lambda: status_of(busy.pid)["TracerPid"] != "0", "the first stop")
            time.sleep(chance.uniform(0, 0.002))
            os.kill(helper.pid, signal.SIGSTOP)  # only to learn where the kill lands
            wait_until(lambda: thread_states(helper.pid) == {"T"})
            caught_tracing += status_of(busy.pid)["TracerPid"] != "0"
            os.kill(helper.pid, signal.SIGKILL)
        assert_runs_freely(busy.pid)
    assert_makes_progress(busy.pid)


def test_target_runs_on_and_the_helper_ends_after_the_profiler_is_killed(busy, spawn, tmp_path, scale):
    chance = random.Random(2)
    for _ in range(scale(5, 1000)):
        recording = start_recording(spawn, tmp_path / "p.pb.gz", "--pid", busy.pid, *FAST)
        helper = helper_of(recording)
        time.sleep(chance.uniform(0, 0.03))
        chance.choice([os.kill, os.killpg])(recording.pid, signal.SIGKILL)
        recording.communicate()  # the helper shares its stderr, so this waits for both
        wait_until(lambda: not Path(f"/proc/{helper.pid}/exe").exists(), "the helper's end")  # noqa: B023
        assert_runs_freely(busy.pid)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_target_runs_on_while_the_profiler_is_suspended(busy, spawn, tmp_path, send, scale):
    path = tmp_path / "p.pb.gz"
    recording = start_recording(spawn, path, "--pid", busy.pid, "--rate", 2000, "--max-hold", "10s")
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
def test_no_call_fails_with_eintr(start, call, scale):
    target = start(interpreter("3.12"), "blocking.py", call, 100, 1)
    profile = record("--pid", target.pid, *FAST, "--mode", "wall", cpu=scale(0.15, 2))
    report = target.ask()
    overruns = sorted(report["overruns"])
    print(f"\n{len(overruns)} calls, overrun: median {statistics.median(overruns):.6f}, most {overruns[-1]:.6f}")
    assert "held: never" not in profile.stderr and len(overruns) > 50
    assert report["eintr"] == 0


@pytest.mark.parametrize("call", ["epoll_wait", "epoll_wait_with_gil", "recv"])
def test_a_sleeping_thread_is_not_woken_so_its_timeout_cannot_stretch(start, call):
    target = start(interpreter("3.12"), "blocking.py", call, 0, 60_000)
    wait_until_parked(target.pid, [target.pid])
    before = Path(f"/proc/{target.pid}/schedstat").read_text()
    profile = record("--pid", target.pid, "-d", 0.3, "--rate", 1000, "--mode", "wall")
    assert profile.count("loop")
    assert Path(f"/proc/{target.pid}/schedstat").read_text() == before


def test_a_long_system_call_is_sampled_without_being_cut_short(start):
    target = start(interpreter("3.12"), "long_calls.py", "readv")
    profile = record("--pid", target.pid, "--rate", 200, cpu=1)
    sizes = target.ask()
    assert profile.count("fill") > 50 and sizes
    # One is cut only if a tick catches it in the 100 microseconds before it enters the call.
    assert sum(size != target.said for size in sizes) <= at_most(200 * 100e-6, len(sizes))


def test_every_queued_real_time_signal_arrives_exactly_once(start, spawn, tmp_path):
    target = start(interpreter("3.12"), "signals.py")
    path = tmp_path / "p.pb.gz"
    recording = start_recording(spawn, path, "--pid", target.pid, *FAST)
    wait_until(lambda: status_of(target.pid)["TracerPid"] != "0", "the first stop")
    for _ in range(2000):
        os.kill(target.pid, signal.SIGRTMIN)
        time.sleep(0.0002)
    recording.send_signal(signal.SIGINT)
    assert finished(recording, path).taken
    wait_until(lambda: int(status_of(target.pid)["ShdPnd"], 16) == 0, "the queue to drain")
    assert target.ask() == 2000


def test_a_target_that_someone_else_stopped_stays_stopped(busy, spawn, tmp_path, scale):
    path = tmp_path / "p.pb.gz"
    recording = start_recording(spawn, path, "--pid", busy.pid, *FAST, "--mode", "wall")
    for _ in range(scale(20, 500)):
        os.kill(busy.pid, signal.SIGCONT)
        time.sleep(0.01)
        os.kill(busy.pid, signal.SIGSTOP)
        assert os.waitid(os.P_PID, busy.pid, os.WSTOPPED).si_status == signal.SIGSTOP
        wait_until(lambda: thread_states(busy.pid) == {"T"}, "the stop")
    recording.send_signal(signal.SIGINT)
    assert finished(recording, path).count("spin") > 0
    assert functions(dump(busy.pid)["threads"][0])[0] == "spin"
    assert thread_states(busy.pid) == {"T"}


def test_the_targets_parent_sees_nothing_but_its_true_exit(start, spawn, tmp_path):
    target = start(interpreter("3.12"), "lifecycle.py")
    path = tmp_path / "p.pb.gz"
    recording = start_recording(spawn, path, "--pid", target.pid, *FAST)
    for _ in range(500):
        assert os.waitid(os.P_PID, target.pid, os.WSTOPPED | os.WCONTINUED | os.WEXITED | os.WNOHANG) is None
        time.sleep(0.001)
    target.communicate("exit\n")
    assert target.returncode == 3
    assert finished(recording, path).count("first") > 0


def test_a_target_killed_at_any_moment_is_reaped_and_ends_the_recording(start, spawn, tmp_path, scale):
    for _ in range(scale(4, 100)):
        target = start(interpreter("3.12"), "busy.py", 300)
        recording = start_recording(spawn, tmp_path / "p.pb.gz", "--pid", target.pid, *FAST)
        wait_until(lambda: status_of(target.pid)["TracerPid"] != "0", "a stop")  # noqa: B023
        target.kill()
        assert target.wait(60) == -signal.SIGKILL
        finished(recording, tmp_path / "p.pb.gz")


@pytest.mark.parametrize("seconds", [0.002, 1000])
def test_a_thread_in_vfork_never_hangs_us(start, tmp_path, seconds):
    target = start(interpreter("3.12"), "vfork.py", tmp_path / "fifo", seconds)
    wait_until(lambda: thread_states(target.pid) == {"D"})
    assert gather(target.pid, lambda each: each.count("spawn") > 1000, rate=10_000, mode="wall").count("spawn")
    for engine in "c", "python":
        assert functions(dump(target.pid, "--engine", engine)["threads"][0])[-1] == "<module>"
    assert status_of(target.pid)["TracerPid"] == "0"
    if seconds < 1:
        for _ in range(1000):  # more rounds than it can have made by now
            target.hear()


def test_an_exec_that_kills_a_thread_which_we_trace_hangs_nobody(start, spawn, tmp_path, scale):
    target = start(interpreter("3.14t"), "reexec.py", scale(15, 300))
    recording = start_recording(spawn, tmp_path / "p.pb.gz", "--pid", target.pid, *FAST)
    recording.wait(250)
    assert target.wait(60) == 7
    assert finished(recording, tmp_path / "p.pb.gz").count("replace") > 0


def test_a_tracer_that_holds_the_target_is_named_and_nonblocking_still_works(busy, spawn, tmp_path):
    tracer = spawn(tool("strace"), "-o", os.devnull, "-p", busy.pid, stderr=subprocess.DEVNULL)
    wait_until(lambda: status_of(busy.pid)["TracerPid"] == str(tracer.pid))
    for command in ["record", "-d", 1, "-o", tmp_path / "p.folded"], ["dump"]:
        assert f"traced by strace (PID {tracer.pid})" in stillframe(*command, "--pid", busy.pid, status=1).stderr
    assert f"strace (PID {tracer.pid})" in stillframe("doctor", "--pid", busy.pid, status=1).stdout
    assert record("--pid", busy.pid, "--nonblocking", cpu=0.3).count("spin") > 0


def test_a_tracer_can_get_in_during_a_recording_and_its_time_is_counted_as_dropped(busy, spawn, tmp_path):
    path = tmp_path / "p.pb.gz"
    recording = start_recording(spawn, path, "--pid", busy.pid, "--rate", 20)
    while status_of(busy.pid)["TracerPid"] in ("0", str(helper_of(recording).pid)):
        tracer = spawn(tool("strace"), "-o", os.devnull, "-p", busy.pid, stderr=subprocess.DEVNULL)
        wait_until(lambda: tracer.poll() or status_of(busy.pid)["TracerPid"] == str(tracer.pid))  # noqa: B023
    assert f"traced by strace (PID {tracer.pid})" in recording.stderr.readline()
    tracer.terminate()
    tracer.wait()
    let_work(busy.pid, 1)
    recording.send_signal(signal.SIGINT)
    profile = finished(recording, path)
    assert profile.taken > 0 and profile.sum("cpu", "[unsampled]") > 0
    assert f"dropped: {profile.dropped} could not be stopped, as under another tracer" in profile.comments


@pytest.mark.alone
def test_a_thread_on_a_processor_that_we_may_use_is_read_without_a_stop(start):
    busy = start(interpreter("3.12"), "busy.py")

    def stops():
        return int(status_of(busy.pid)["voluntary_ctxt_switches"])

    ours, theirs = os.sched_getaffinity(0), os.sched_getaffinity(busy.pid)
    for cpus in theirs, ours | theirs:
        before = stops()
        profile = record("--pid", busy.pid, "-r", 500, cpu=0.5, prefix=["taskset", "-c", ",".join(map(str, cpus))])
        # A stop is left for when we lose the processor while we read.
        assert profile.time_by("tenant", "spin").keys() == {"acme"} and stops() - before <= at_most(0.1, profile.taken)
    before = stops()
    profile = record("--pid", busy.pid, "-r", 500, cpu=0.3)
    assert stops() - before >= profile.taken > 0


def test_two_profilers_share_a_target(busy, spawn, tmp_path):
    paths = [tmp_path / "one.pb.gz", tmp_path / "two.pb.gz"]
    recordings = [start_recording(spawn, path, "--pid", busy.pid) for path in paths]
    let_work(busy.pid, 0.6)
    for recording, path in zip(recordings, paths, strict=True):
        recording.terminate()
        assert finished(recording, path).count("spin")
    assert_runs_freely(busy.pid)


def test_long_holds_bring_fewer_stops_and_never_a_reading_without_one(busy):
    before = int(status_of(busy.pid)["voluntary_ctxt_switches"])
    profile = record("--pid", busy.pid, "--max-hold", "1us", cpu=1)
    stops = int(status_of(busy.pid)["voluntary_ctxt_switches"]) - before
    assert "is sampled less often" in profile.stderr and "slowed: " in profile.stderr
    assert 5 <= profile.taken <= stops < 12 + profile.message.duration_nanos / 1e9
    assert "without stops" not in profile.comments[0] and profile.sum("cpu") > 0.9e9


def test_the_rate_comes_back_once_holds_are_short_again(start):
    target = start(interpreter("3.11"), "depths.py")
    with Profiler(target.pid, rate=20, max_hold=0.001, on_warning=lambda _: None) as profiler:
        recording = profiler.start_recording()
        wait_until(lambda: profiler.statistics.skipped_ticks)
        target.ask()

        def is_at_full_rate():
            recording.cut()
            time.sleep(0.5)
            return not any(line.startswith("slowed") for line in recording.cut().comments)

        wait_until(is_at_full_rate)


def test_the_agent_counts_the_ticks_that_long_holds_cost(busy, agent):
    running = agent("--pid", busy.pid, "--max-hold", "1us", "--listen", 0)
    wait_until(lambda: time.sleep(0.1) or running.metric("skipped_ticks_total"))


def test_a_throttled_profiler_takes_fewer_stops_and_doctor_foresees_it(start, spawn, tmp_path):
    deep = start(interpreter("3.12"), "busy.py", 5000)  # so that most of our time, and our throttling, is in holds
    with cpu_cgroup(limit=0.1) as prefix:
        recording = start_recording(spawn, tmp_path / "p.pb.gz", "--pid", deep.pid, "--rate", 10_000, prefix=prefix)
        assert "is sampled less often" in recording.stderr.readline()
        recording.kill_family()
        recording.communicate()
        advice = stillframe("doctor", prefix=prefix).stdout
    assert "limited to 0.1 CPUs" in advice and "resources.limits.cpu" in advice


@pytest.mark.parametrize("error", [errno.ECHILD, errno.ENOSYS])
def test_a_kernel_that_never_reports_a_stop_leaves_no_thread_stopped(busy, without_call, error):
    profile = record("--pid", busy.pid, cpu=0.3, prefix=without_call(WAITID, error))
    assert profile.count("spin")
    assert_runs_freely(busy.pid)


@pytest.mark.parametrize("fault", ["waitid:retval=0", "ptrace:error=EIO:when=30+", "ptrace:error=ESRCH:when=30+"])
def test_no_thread_stays_stopped_whatever_the_kernel_answers(busy, spawn, tmp_path, fault):
    """strace stands between the helper and the kernel, and gives the answers."""
    recording = start_recording(spawn, tmp_path / "p.pb.gz", "--pid", busy.pid, "--max-hold", "10s")
    helper, log = helper_of(recording), tmp_path / "calls"
    spawn(tool("strace"), "-qq", "-o", log, "-e", "trace=ptrace,waitid", "-e", f"inject={fault}", "-p", helper.pid)
    wait_until(lambda: log.exists() and "INJECTED" in log.read_text())
    let_work(busy.pid, 0.2)
    recording.terminate()
    assert recording.wait() == 0 or "would not release" in recording.stderr.read()
    assert_runs_freely(busy.pid)


@pytest.mark.parametrize("has_cpus", [False, True])
def test_a_descendant_keeps_the_privileges_of_a_setuid_program(spawn, has_cpus, scale):
    """We and the target are root without capabilities, and the program is setuid to nobody. The target's forks spend
    much of their lives entering `exec`, where a tracer would catch them."""
    require_root()
    powerless = [tool("setpriv"), "--inh-caps=-all", "--bounding-set=-all"]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, apart() as theirs:
        os.chmod(folder, 0o755)
        os.chown(program := shutil.copy(tool("id"), folder), 65534, 0)
        os.chmod(program, 0o4755)
        cpus = os.sched_getaffinity(0)
        target = spawn("taskset", "-c", max(theirs), *powerless, interpreter("3.12"), TARGETS / "setuid.py", program)
        assert target.hear() == {"65534": 1}
        ours = ["taskset", "-c", ",".join(map(str, cpus | theirs if has_cpus else cpus)), *powerless]
        profile = record("--pid", target.pid, *FAST, cpu=scale(0.3, 10), prefix=ours)
        assert target.ask().keys() == {"65534"}
    assert profile.count("become")


def test_under_gvisor_a_target_is_recorded_and_dumped_and_runs_on(tmp_path):
    require_root()
    sandbox = [tool("runsc"), f"--root={tmp_path}", "--network=none", "--ignore-cgroups", "do"]
    command = [*sandbox, sys.executable, TARGETS / "sandboxed.py"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    said = json.loads(done.stdout)
    assert "was stopped and released" in said["doctor"]
    assert [functions(each["threads"][0])[0] for each in said["dumps"]] == ["spin", "spin"]
    for text in said["folded"]:
        assert ";spin (" in text
    assert ";job (" in said["forks"]
