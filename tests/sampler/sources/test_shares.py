"""A profile's shares agree with the program's own clocks, wherever it runs."""

import os
import shlex
import sys
from contextlib import nullcontext

import pytest

from ci import programs, shares
from stillframe.attach.helper import client
from tests.chance import share_near
from tests.harness import (
    TARGETS,
    apart,
    cpu_cgroup,
    everyday,
    finished,
    gather,
    interpreter,
    let_work,
    require,
    require_root,
    start_recording,
    tool,
)

pytestmark = pytest.mark.alone
BIAS = 0.03  # docs/safety.md
ALSO = [("round_trip", "quiet"), ("bursts", "quiet"), ("one_way", "busy"), ("pool", "busy")]
UNCOUNTED = [sys.executable, TARGETS / "uncounted.py"]


@pytest.fixture
def begin(spawn):
    def begin(command):
        (target := spawn(*command)).hear()
        let_work(target.pid, 0.1)
        return target

    return begin


@pytest.fixture
def record_under(spawn, tmp_path):
    """The profile of so many CPU seconds, by a stillframe that `prefix` starts, and the target's clocks around it."""

    def record_under(prefix, target, seconds, rate=500):
        recording = start_recording(spawn, tmp_path / "p.pb.gz", "--pid", target.pid, "-r", rate, prefix=prefix)
        before = target.ask()
        let_work(target.pid, seconds)
        after = target.ask()
        recording.terminate()
        return finished(recording, tmp_path / "p.pb.gz"), before, after

    return record_under


def assert_agrees(case, target, profile, before, after, bias=BIAS):
    truth = shares.true_shares(case, before, after)
    own = [each for each in profile.samples if each.labels.get("pid", str(target.pid)) == str(target.pid)]
    judged = own if case == "callbacks" else [each for each in own if truth.keys() & set(each.functions)]
    count, whole = sum(each.count for each in judged), sum(each.values["cpu"] for each in judged)
    found = {name: sum(each.values["cpu"] for each in judged if name in each.functions) / whole for name in truth}
    print(f"\n{case}, {count} samples:", *(f"{name} {truth[name]:.1%} -> {found[name]:.1%}" for name in truth))
    assert found == {name: share_near(share, count, bias) for name, share in truth.items()}


@pytest.mark.parametrize(
    ("case", "host"),
    [
        everyday(case, host, when=host == "one CPU" or (case, host) in ALSO)
        for case in shares.CASES
        for host in shares.HOSTS
    ],
)
def test_each_function_has_its_true_share(begin, case, host, scale):
    tool("cc"), tool("redis-server"), require(programs.frameworks(), "redis-py")
    with shares.host(host), shares.command_of(case, interpreter("3.12")) as command:
        target, marks = begin(command), []
        profile = gather(target.pid, scale(1000, 12_000), lambda: marks.append(target.ask()), rate=500)
    assert_agrees(case, target, profile, *marks)
    assert profile.sum("cpu", "[unsampled]") < 0.05 * profile.sum("cpu")


@pytest.mark.parametrize(
    ("case", "host"),
    [
        everyday(case, host, when=(case, host) == ("one_way", "one CPU"))
        for case in shares.CASES
        for host in shares.HOSTS
    ],
)
def test_the_shares_hold_with_native_frames_for_which_every_thread_is_stopped(begin, case, host, scale):
    with shares.host(host), shares.command_of(case, interpreter("3.12")) as command:
        target, marks = begin(command), []
        options = {"rate": 1000, "features": ["native"]}
        profile = gather(target.pid, scale(1000, 12_000), lambda: marks.append(target.ask()), **options)
    for sample in profile.samples:  # the C library has a `send` and a `pause` too
        sample.frames[:] = [frame for frame in sample.frames if frame[1].endswith(".py")]
    assert_agrees(case, target, profile, *marks)


@pytest.mark.parametrize(("case", "mode"), [("round_trip", "cpu"), ("callbacks", "cpu"), ("bursts", "wall")])
def test_the_shares_hold_where_threads_must_be_stopped_and_in_a_wall_profile(begin, case, mode, scale):
    place = apart() if mode == "cpu" else nullcontext(os.sched_getaffinity(0))
    with place as cpus, shares.command_of(case, interpreter("3.12")) as command:
        target, marks = begin([tool("taskset"), "-c", ",".join(map(str, cpus)), *command]), []
        profile = gather(target.pid, scale(1500, 12_000), lambda: marks.append(target.ask()), rate=1000, mode=mode)
    profile.samples = [each for each in profile.samples if each.labels.get("state", "running") == "running"]
    assert_agrees(case, target, profile, *marks, bias=0.05 if mode == "cpu" else BIAS)


def test_stops_that_keep_landing_in_the_next_system_call_are_called_late(spawn):
    """An event loop that polls every few microseconds, for about a seventh of its time."""
    loop = "import asyncio\nasync def poll():\n  print(1, flush=True)\n  while True: await asyncio.sleep(0)"
    with apart() as cpus:
        target = spawn(tool("taskset"), "-c", *cpus, interpreter("3.12"), "-c", f"{loop}\nasyncio.run(poll())")
        target.hear()
        stopped = gather(target.pid, 1000, rate=2000)
    displaced = gather(target.pid, 1000, rate=2000)
    truth, found = (each.sum("cpu", "select") / each.sum("cpu") for each in (displaced, stopped))
    assert truth < 0.7
    assert any(line.startswith("late: ") for line in stopped.comments) or found == share_near(truth, 500, 0.1)


@pytest.mark.parametrize(("hidden", "bias"), [(["schedstat"], BIAS), (["sched"], 0.08), (["sched", "schedstat"], 0.08)])
def test_a_kernel_that_shows_fewer_counters_still_gives_the_shares(begin, record_under, tmp_path, hidden, bias, scale):
    """`schedstat` reads as zeros and `sched` as empty, in a mount namespace."""
    require_root()
    (tmp_path / "schedstat").write_text("0 0 0\n")
    (tmp_path / "sched").touch()
    with shares.host("one CPU"), shares.command_of("round_trip", interpreter("3.12")) as command:
        target = begin(command)
        pids = [target.pid, *(each.pid for each in target.descendants())]
        mounts = [f"mount --bind {tmp_path}/{name} /proc/{pid}/task/{pid}/{name}" for name in hidden for pid in pids]
        prefix = [tool("unshare"), "--mount", "sh", "-c", " && ".join([*mounts, 'exec "$@"']), "sh"]
        profile, *marks = record_under(prefix, target, scale(2, 20))
    assert_agrees("round_trip", target, profile, *marks, bias)


@pytest.mark.parametrize(("case", "weight"), [("round_trip", 0.25), ("round_trip", 0.05), ("bursts", 0.1)])
def test_a_sidecar_gives_the_shares_or_says_that_its_weight_is_too_small(begin, record_under, case, weight, scale):
    with shares.host("one CPU"), shares.command_of(case, interpreter("3.12")) as command:
        target = begin(command)
        with cpu_cgroup(weight=weight) as prefix:
            profile, *marks = record_under(prefix, target, scale(1.5, 20), rate=100)
    if weight >= 0.25 or not any(line.startswith(("late: ", "incomplete: ")) for line in profile.comments):
        assert_agrees(case, target, profile, *marks, bias=0.05)


def test_the_shares_hold_after_the_kernel_has_lost_count_of_the_helpers_arrivals(begin, monkeypatch, tmp_path):
    wrapper = tmp_path / "helper"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, [*UNCOUNTED, client.PROGRAM]))} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setattr(client, "PROGRAM", str(wrapper))
    with shares.host("one CPU"), shares.command_of("round_trip", interpreter("3.12")) as command:
        target, marks = begin(command), []
        profile = gather(target.pid, 500, lambda: marks.append(target.ask()), rate=500)
    assert_agrees("round_trip", target, profile, *marks)
    assert profile.sum("cpu", "[unsampled]") < 0.05 * profile.sum("cpu")


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_a_thread_is_found_on_another_cpu_after_the_kernel_has_lost_count_of_its_arrivals(start, mode):
    with apart() as cpus:
        target = start(interpreter("3.12"), "busy.py", prefix=[tool("taskset"), "-c", *cpus, *UNCOUNTED])
        profile = gather(target.pid, lambda profile: profile.sum("cpu") > 5e8, rate=500, mode=mode)
    assert profile.sum("cpu", "spin") > 0.9 * profile.sum("cpu")
