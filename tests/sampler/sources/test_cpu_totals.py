"""A profile's total is the kernel's, for a whole tree of processes, and what no sample stands for says so."""

import os
import re
import signal

import pytest

from ci import shares
from stillframe import Profiler
from stillframe.attach.process.procfs import cpu_time
from tests.chance import DEVIATIONS, estimate_near, share_near
from tests.harness import (
    Recorded,
    everyday,
    finished,
    gather,
    helper_of,
    interpreter,
    let_work,
    record,
    start_recording,
    stillframe,
    wait_until_parked,
)

CLOCK_TICKS = 0.02  # the kernel gives children's user and system time in hundredths of a second


def run_jobs(master, **options):
    """The profile of all its jobs, and the CPU seconds that the kernel counted meanwhile."""
    with Profiler(master.pid, max_hold=10, **options) as profiler:
        recording = profiler.start_recording(keep_totals=True)
        own, children = master.ask()
        profiler.pause()
        return Recorded.of(recording.profile()), own + children


def assert_total(profile, seconds):
    assert profile.sum("cpu") / 1e9 == pytest.approx(seconds, abs=0.01 * seconds + CLOCK_TICKS)


@pytest.mark.alone
@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_a_fork_for_each_short_job_is_sampled(start, mode, scale):
    profile, seconds = run_jobs(start(interpreter("3.12"), "prefork.py", 4, scale(150, 2000), 15), mode=mode)
    assert_total(profile, seconds)
    assert profile.sum("cpu", "[unsampled]") < 0.15 * profile.sum("cpu")
    running = sum(each.count for each in profile.samples if each.labels.get("state", "running") == "running")
    assert profile.sum("cpu", "job") / profile.sum("cpu") == share_near(
        0.015 * scale(150, 2000) / seconds, running, 0.03
    )


@pytest.mark.alone
@pytest.mark.parametrize("host", [everyday(each, when=each == "one CPU") for each in shares.HOSTS])
def test_a_fork_is_sampled_from_its_first_tick(start, host, scale):
    """Its master sleeps for the few ticks of each job."""
    with shares.host(host):
        profile, _ = run_jobs(start(interpreter("3.12"), "prefork.py", 1, scale(400, 1500), 10), rate=250)
    share = profile.sum("cpu", "first_half") / profile.sum("cpu", "job")
    print(f"\nthe first half has {share:.1%}")
    assert share == share_near(0.5, profile.count("job"), 0.03)


@pytest.mark.alone
def test_the_children_of_a_parent_that_ignores_them_keep_their_time(start, scale):
    """The kernel keeps no count of them, so the total is an estimate. Their own figures leave out their exits."""
    with shares.host("one CPU"):
        profile, seconds = run_jobs(start(interpreter("3.12"), "ignoring.py", scale(100, 2000), 20), rate=100)
    # Each job has two samples, give or take a half.
    assert profile.sum("cpu") / 1e9 == pytest.approx(seconds, rel=0.05 + DEVIATIONS * 0.25 / scale(100, 2000) ** 0.5)


@pytest.mark.parametrize("rate", [0.1, 3, 3000])
def test_the_total_is_the_kernels_at_any_rate(start, rate):
    assert_total(*run_jobs(start(interpreter("3.12"), "prefork.py", 3, 60, 10), rate=rate))


def test_children_that_are_not_python_are_told_apart(start):
    loop = "i=0; while [ $i -lt 60000 ]; do i=$((i+1)); done"
    profile, seconds = run_jobs(start(interpreter("3.12"), "prefork.py", 1, 6, 0, "sh", "-c", loop), rate=500)
    assert_total(profile, seconds)
    assert {tuple(each.functions) for each in profile.within("[not Python: sh]")} == {
        ("[not Python: sh]", "[unsampled]")
    }
    assert profile.sum("cpu", "[not Python: sh]") > 0.8 * profile.sum("cpu")
    assert "programs that are not Python" in profile.comments[1] and "--no-subprocesses" in profile.comments[1]


def test_without_subprocesses_the_total_is_the_processs_own(start):
    master = start(interpreter("3.12"), "prefork.py", 2, 20, 20)
    wait_until_parked(master.pid)
    before = cpu_time(master.pid)
    profile, _ = run_jobs(master, subprocesses=False)
    assert_total(profile, (cpu_time(master.pid) - before) / 1e9)
    assert not profile.within("job") and not profile.time_by("pid").keys() - {None}


def test_a_commands_total_has_its_whole_life_and_its_start_and_end_have_frames(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import resource, sys, time\n"
        "if time.time() < 0: " + "; ".join(f"a{n} = {n}" for n in range(30_000)) + "\n"  # slow to compile
        "kept = [[n] for n in range(1_000_000)]\n"  # slow to free
        "while time.process_time() < 1: pass\n"
    )
    done = stillframe(
        "record", "-r", 1000, "-o", tmp_path / "p.pb.gz", "--", "bash", "-c", f"{interpreter('3.12')} {script}; times"
    )
    profile = Recorded(tmp_path / "p.pb.gz")
    assert_total(profile, sum(map(float, re.findall(r"m([\d.]+)s", done.stdout))))
    assert profile.count("[interpreter start-up]") and profile.count("[interpreter shutdown]")
    assert not profile.within("[native]")
    assert {each.labels["thread_name"] for each in profile.samples if each.count} == {"MainThread"}


def test_two_functions_of_a_short_script_get_their_own_time():
    script = """import time
def burn(end):
    while time.process_time() < end: pass
def first(): burn(time.process_time() + 0.15)
def second(): burn(time.process_time() + 0.15)
time.sleep(1); first(); second()"""
    profile = record("-r", 1000, "--", interpreter("3.12"), "-c", script)
    first, second = profile.sum("cpu", "first"), profile.sum("cpu", "second")
    assert first / (first + second) == share_near(0.5, profile.count("burn"))
    assert (first + second) / profile.sum("cpu") == share_near(3e8 / profile.sum("cpu"), profile.taken, 0.03)


def test_time_in_which_the_helper_did_not_run_is_unsampled_and_said_first(target, spawn, tmp_path):
    recording = start_recording(spawn, tmp_path / "p.pb.gz", "--pid", target.pid, "-r", 1000, "--nonblocking")
    let_work(target.pid, 0.1)
    os.kill(helper_of(recording).pid, signal.SIGSTOP)
    before = cpu_time(target.pid)
    let_work(target.pid, 2)
    missed = cpu_time(target.pid) - before
    recording.terminate()
    os.kill(helper_of(recording).pid, signal.SIGCONT)
    profile = finished(recording, tmp_path / "p.pb.gz")
    assert profile.sum("cpu", "[unsampled]") > 0.5 * missed
    assert re.match(r"incomplete: \d+% of the time is \[unsampled\], mostly because no tick", profile.stderr)


def test_the_target_is_called_idle_only_if_the_kernel_agrees(start, target, tmp_path):
    idle = start(interpreter("3.12"), "prefork.py", 1, 1, 1)
    wait_until_parked(idle.pid)
    assert "The target was idle" in record("--pid", idle.pid, "-d", 0.3).stderr
    unticked = record("--pid", target.pid, "-r", 0.1, cpu=0.2)
    assert "idle" not in unticked.stderr and unticked.sum("cpu") > 1.5e8


def test_unsampled_time_is_in_every_format(tmp_path):
    paths = [tmp_path / f"p.{ending}" for ending in ("folded", "gecko.json", "speedscope.json", "html")]
    python = "import subprocess; subprocess.run(['sh', '-c', 'i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done'])"
    stillframe("record", *(f"-o{path}" for path in paths), "--", interpreter("3.12"), "-c", python)
    assert all("[not Python: sh]" in path.read_text() for path in paths)


LIGHT_WORKERS = """import os, random, time
def serve():
    end = time.process_time() + 0.002
    while time.process_time() < end: sum(range(500))
if all(os.fork() for _ in range(12)):
    print("{}", flush=True)
    os.wait()
while True:
    time.sleep(random.uniform(0, 0.2))
    serve()
"""


@pytest.mark.alone
def test_light_workers_on_an_idle_machine_get_all_their_samples(spawn):
    """There most ticks ask no thread, as the kernel says that nothing runs."""
    master = spawn(interpreter("3.12"), "-c", LIGHT_WORKERS)
    master.hear()
    profile = gather(master.pid, 500, rate=1000)
    assert len(profile.time_by("pid", "serve")) == 12
    assert profile.taken == estimate_near(profile.sum("cpu") * 1000 / 1e9, 500)


def test_the_agents_periods_add_up_to_the_kernels_total_under_a_budget(agent, start):
    master = start(interpreter("3.12"), "prefork.py", 2, 100, 10)
    running = agent("--pid", master.pid, "--rate", 2000, "--budget", "1%", "--period", 0.4)
    seconds = 0
    while "over --budget" not in running.log or seconds < 2:
        seconds += sum(master.ask())
    profiles = running.stop()
    assert sum(each.sum("cpu") for each in profiles) / 1e9 == pytest.approx(seconds, abs=0.01 * seconds + CLOCK_TICKS)
    assert {each.labels["service"] for profile in profiles for each in profile.samples} == {"prefork"}
