"""Events that the kernel counts."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from stillframe import Profiler
from tests.chance import estimate_near, share_near
from tests.harness import (
    STILLFRAME,
    TARGETS,
    finished,
    helper_of,
    interpreter,
    record,
    require_root,
    status_of,
    stillframe,
    thread_states,
    tool,
    wait_until,
)


@pytest.fixture(autouse=True)
def privileged():
    require_root()


@pytest.fixture
def watch(spawn, tmp_path):
    """`events` in the background, once it counts."""

    def watch(target, event, *flags):
        command = *STILLFRAME, "events", "--pid", target.pid, "--event", event, "-o", tmp_path / "p.pb.gz", *flags
        watcher = spawn(*command, stderr=subprocess.PIPE)

        def counts():
            assert watcher.poll() is None, watcher.stderr.read()
            files = (path for each in watcher.descendants() for path in Path(f"/proc/{each.pid}/fd").iterdir())
            with suppress(FileNotFoundError, ProcessLookupError):  # closed since it was listed
                return any("perf_event" in os.readlink(path) for path in files)

        wait_until(counts)
        watcher.result = lambda status=0: finished(watcher, tmp_path / "p.pb.gz", status)
        return watcher

    return watch


@pytest.fixture
def one_cpu():
    """For us and all that we start. Stops across virtual CPUs can be so slow that the throttle leaves few samples."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    yield
    os.sched_setaffinity(0, allowed)


def effective_samples(profile):
    """The throttle makes weights uneven, so the samples count for fewer than they are."""
    rows = [(each.count, max(each.values["samples"], 1)) for each in profile.samples]
    return sum(events for events, _ in rows) ** 2 / sum(events**2 / samples for events, samples in rows)


def share_of_often(profile, event):
    often, seldom = profile.sum(event, "often", tenant="acme"), profile.sum(event, "seldom", tenant="globex")
    assert often + seldom > 0.9 * profile.sum(event)
    return often / (often + seldom)


@pytest.mark.parametrize(
    ("name", "kind", "event"),
    [
        ("3.9", "fault", "page-faults"),
        ("3.14t", "call", "call:libc:getppid"),
        ("3.15", "call", "syscall:getppid"),
        ("3.12", "nap", "context-switches"),
    ],
)
def test_two_functions_that_cause_it_three_to_one_come_out_so_with_their_labels(
    one_cpu, start, name, kind, event, scale
):
    target = start(interpreter(name), "eventful.py", kind, 0)
    target.stdin.close()
    # A period that a loop of four could hide in, were it fixed.
    with Profiler(target.pid, event=event, every=1 if kind == "nap" else 20) as profiler:
        recording = profiler.start_recording(keep_totals=True)
        wait_until(lambda: time.sleep(0.1) or profiler.statistics.taken > scale(2000, 20_000), "enough samples", 250)
        profile = recording.profile()
    by_place = {}
    for sample in profile.samples():
        place = (
            next((x.function for x in sample.stack if x.function in ("often", "seldom")), None),
            sample.labels.get("tenant"),
        )
        by_place[place] = by_place.get(place, 0) + sample.values[0]
    # The throttle makes weights uneven, so the samples count for fewer than they are.
    weights = [each.values[0] for each in profile.samples() if each.values[1]]
    samples = sum(weights) ** 2 / sum(weight**2 for weight in weights)
    often, seldom = by_place["often", "acme"], by_place["seldom", "globex"]
    assert profile.value_types[0] == (event, "count") and often / (often + seldom) == share_near(0.75, samples)
    assert often + seldom > 0.5 * profile.total if kind == "nap" else often + seldom > 0.98 * profile.total
    (counted,) = (int(line.split()[1]) for line in profile.comments if line.startswith("counted:"))
    assert profile.total == estimate_near(counted, samples)


def test_rare_events_are_exact_even_in_threads_that_live_for_a_moment(start, watch):
    target = start(interpreter("3.12"), "eventful.py", "wait", 50, "threads")
    watcher = watch(target, "call:libc.so.6:epoll_wait")
    target.ask()
    profile = watcher.result()
    assert "counted: 200 events by the kernel" in profile.comments and not profile.dropped
    assert share_of_often(profile, "call:libc.so.6:epoll_wait") == pytest.approx(0.75, abs=0.1) and profile.taken > 50


def test_without_a_signal_the_events_of_threads_that_we_missed_stay_in_the_total(start, watch):
    target = start(interpreter("3.12"), "eventful.py", "wait", 100, "threads")
    watcher = watch(target, "syscall:epoll_wait", "--nonblocking")
    target.ask()
    profile = watcher.result()
    assert "counted: 400 events by the kernel" in profile.comments and profile.sum("syscall:epoll_wait") > 350
    assert profile.within("[unattributed]")


def test_a_storm_is_throttled_and_its_total_stays_right(one_cpu, start, watch):
    target = start(interpreter("3.12"), "eventful.py", "call", 100_000)
    watcher = watch(target, "syscall:getppid")
    target.ask()
    profile = watcher.result()
    assert profile.taken < 40_000 and profile.sum("syscall:getppid") == estimate_near(
        400_000, effective_samples(profile)
    )


def test_a_command_is_followed_from_its_start_and_keeps_its_status():
    script = "import os, time; time.sleep(0.5)\nfor _ in range(10): os.getppid(); time.sleep(0.02)\nexit(3)"
    profile = record("-e", "syscall:getppid", "--", interpreter("3.13"), "-c", script, command="events", status=3)
    assert profile.sum("syscall:getppid", "<module>") == 10


def test_children_are_left_out_unless_asked_for_and_that_is_said(start):
    master = start(interpreter("3.12"), "workers.py")
    flags = "--pid", master.pid, "-e", "syscall:clock_gettime", "-d", 0.5
    alone, together = (record(*flags, *more, command="events") for more in ([], ["--subprocesses"]))
    assert "whose events are left out" in alone.stderr and not alone.within("early")
    assert "left out" not in together.stderr and together.within("early")


def test_a_target_that_handles_sigurg_is_refused_the_signal_and_gets_none(start, watch, tmp_path):
    target = start(interpreter("3.12"), "eventful.py", "wait", 200, "sigurg")
    for event in "page-faults", "syscall:epoll_wait":
        assert "handles SIGURG" in stillframe("events", "--pid", target.pid, "-e", event, cwd=tmp_path, status=1).stderr
    watcher = watch(target, "syscall:epoll_wait", "--nonblocking")
    assert status_of(target.pid)["TracerPid"] == "0" and target.ask() == 0
    profile = watcher.result()
    assert (
        profile.sum("syscall:epoll_wait", "often", tenant="acme") > 2 * profile.sum("syscall:epoll_wait", "seldom") > 0
    )
    command = "--", interpreter("3.12"), TARGETS / "eventful.py", "wait", 100, "sigurg"
    done = stillframe("events", "-e", "syscall:epoll_wait", *command, cwd=tmp_path, status=1)
    assert done.stdout.endswith("\n0\n") and "handles SIGURG" in done.stderr


def test_the_target_runs_on_whenever_we_are_killed(start, watch, scale):
    target, chosen = start(interpreter("3.12"), "eventful.py", "call", 0, "threads"), random.Random(1)
    target.stdin.close()
    for round_ in range(scale(8, 500)):
        watcher = watch(target, "call:libc:getppid")
        time.sleep(chosen.uniform(0, 0.03))
        (helper_of(watcher) if round_ % 2 else watcher).kill()
        watcher.wait()
        wait_until(lambda: status_of(target.pid)["TracerPid"] == "0" and status_of(target.pid)["State"][0] in "RS")
    assert target.poll() is None


def test_job_control_signals_and_exec_work_as_ever(start, watch, spawn):
    target = start(interpreter("3.12"), "eventful.py", "call", 0)
    watcher = watch(target, "syscall:getppid")
    target.stdin.close()
    target.send_signal(signal.SIGSTOP)
    assert os.waitid(os.P_PID, target.pid, os.WSTOPPED).si_status == signal.SIGSTOP
    time.sleep(0.2)
    assert thread_states(target.pid) <= {"t", "T"}
    target.send_signal(signal.SIGCONT)
    wait_until(lambda: thread_states(target.pid) == {"R"})
    target.terminate()
    assert target.wait() == -signal.SIGTERM and watcher.result()

    after = "import os, time; time.sleep(1); os.getppid()"
    script = "import os, sys; print(0, flush=True); input(); os.getppid()\n"
    script += f"os.execv(sys.executable, [sys.executable, '-c', {after!r}])"
    (target := spawn(interpreter("3.12"), "-c", script)).hear()
    watcher = watch(target, "syscall:getppid")
    target.stdin.write("\n")
    target.stdin.close()
    assert target.wait() == 0 and watcher.result().sum("syscall:getppid") == 2


def test_a_thread_that_calls_exec_is_let_go_and_its_counter_closed(start, watch, scale):
    target = start(interpreter("3.14t"), "reexec.py", scale(20, 200))
    watcher = watch(target, "page-faults")
    assert target.wait(250) == 7
    profile = watcher.result()
    (counted,) = (int(line.split()[1]) for line in profile.comments if line.startswith("counted:"))
    assert profile.sum("page-faults") == estimate_near(counted, effective_samples(profile)) and counted > 1000


def test_what_cannot_be_counted_is_refused_with_the_reason(target, tmp_path):
    def refusal(event, status=1, **options):
        return stillframe(
            "events", "--pid", target.pid, "-d", 0.1, "-e", event, status=status, cwd=tmp_path, **options
        ).stderr

    assert "no tracepoint for a system call" in refusal("syscall:frobnicate")
    assert "no library libc that exports frob" in refusal("call:libc:frob")
    assert "chooses among versions" in refusal("call:libc:memcpy")
    command = "events", "-e", "call:libc:frob", "--", interpreter("3.12"), "-c", "import time; time.sleep(0.5)"
    assert "no library libc that exports frob" in stillframe(*command, status=1, cwd=tmp_path).stderr
    assert "is not an event" in refusal("page-fault", status=2)
    unprivileged = [tool("setpriv"), "--bounding-set=-all,+sys_ptrace", "--inh-caps=-all"]
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 1:
        assert "CAP_PERFMON" in refusal("context-switches", prefix=unprivileged)
    if not [*Path("/sys/bus/event_source/devices").glob("cpu*")]:
        assert "no such counter" in refusal("Cache_Misses")
