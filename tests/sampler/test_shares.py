"""A profile's shares agree with the program's own clocks, wherever it runs."""

import os
from contextlib import nullcontext

import pytest

from ci import programs, shares
from tests.chance import share_near
from tests.harness import (
    apart,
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


@pytest.fixture
def begin(spawn):
    def begin(command):
        (target := spawn(*command)).hear()
        let_work(target.pid, 0.1)
        return target

    return begin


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


@pytest.mark.parametrize(("case", "mode"), [("round_trip", "cpu"), ("callbacks", "cpu"), ("bursts", "wall")])
def test_the_shares_hold_where_threads_must_be_stopped_and_in_a_wall_profile(begin, case, mode, scale):
    place = apart() if mode == "cpu" else nullcontext(os.sched_getaffinity(0))
    with place as cpus, shares.command_of(case, interpreter("3.12")) as command:
        target, marks = begin([tool("taskset"), "-c", ",".join(map(str, cpus)), *command]), []
        profile = gather(target.pid, scale(1500, 12_000), lambda: marks.append(target.ask()), rate=1000, mode=mode)
    profile.samples = [each for each in profile.samples if each.labels.get("state", "running") == "running"]
    assert_agrees(case, target, profile, *marks, bias=0.05 if mode == "cpu" else BIAS)


@pytest.mark.parametrize(("hidden", "bias"), [(["schedstat"], BIAS), (["sched"], 0.08), (["sched", "schedstat"], 0.08)])
def test_a_kernel_that_shows_fewer_counters_still_gives_the_shares(begin, spawn, tmp_path, hidden, bias, scale):
    """`schedstat` reads as zeros and `sched` as empty, in a mount namespace."""
    require_root()
    (tmp_path / "schedstat").write_text("0 0 0\n")
    (tmp_path / "sched").touch()
    with shares.host("one CPU"), shares.command_of("round_trip", interpreter("3.12")) as command:
        target = begin(command)
        pids = [target.pid, *(each.pid for each in target.descendants())]
        mounts = [f"mount --bind {tmp_path}/{name} /proc/{pid}/task/{pid}/{name}" for name in hidden for pid in pids]
        prefix = [tool("unshare"), "--mount", "sh", "-c", " && ".join([*mounts, 'exec "$@"']), "sh"]
        recording = start_recording(spawn, tmp_path / "p.pb.gz", "--pid", target.pid, "-r", 500, prefix=prefix)
        before = target.ask()
        let_work(target.pid, scale(2, 20))
        after = target.ask()
        recording.terminate()
        assert_agrees("round_trip", target, finished(recording, tmp_path / "p.pb.gz"), before, after, bias)
