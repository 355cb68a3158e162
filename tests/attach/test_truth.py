"""Never lie: every sample of a hostile program is a stack that existed, under its own label."""

import os
import zlib
from contextlib import nullcontext

import pytest

from tests.harness import apart, interpreter, pin, record

SCENARIOS = ["calls", "through_c", "generators", "exceptions", "system_calls", "tasks", "code"]
ROOTS = (["run", "<module>"], ["run", "run", "_bootstrap_inner", "_bootstrap"])
ASYNCIO = ["_run", "_run_once", "run_forever", "run_until_complete"]
LONGEST_ROUND = 3  # seconds, whose samples fit the limit on label sets even if each has its own


def is_true_of_code(sample):
    (function, file, line), number = sample.frames[0], int(sample.labels.get("number", 0))
    first = 1 + number // 64 % 99
    return (function, file) == (f"f{number}", f"made{number}" if number % 8 == 0 else "made") and (
        line in (first, first + 1) and sample.functions[1] == "churn_code" and sample.functions[2:] in ROOTS
    )


def is_true_of_sides(sample, stacks):
    while sample.functions[0] in ("sleep", "__sleep0"):  # asyncio's
        sample = sample._replace(frames=sample.frames[1:])
    own = [index for index, (_, file, _) in enumerate(sample.frames) if file in ("a", "b")]
    names, depth = sample.functions, len(own)
    if own != list(range(depth)) or depth == len(names):
        return False
    callers = [f"{names[i]}:{sample.frames[i][2]}" for i in range(depth - 1, 0, -1)]
    below = names[depth:]
    if below[:4] == ASYNCIO and "drive" in below:
        below = below[below.index("drive") :]
    sides = {sample.frames[i][1] for i in own}
    starting = names[0].endswith("_task") and "side" not in sample.labels
    return (
        " ".join([names[depth], *callers, names[0]]) in stacks
        and (below[0] == "drive" and below[1:] in ROOTS)
        and (sides == {sample.labels.get("side")} or starting)
    )


def judge(profile, stacks):
    """How many samples could be judged, and those that are false."""
    judged = [
        each for each in profile.samples if any(f in ("a", "b") or f.startswith("made") for _, f, _ in each.frames)
    ]
    false = [each for each in judged if not (is_true_of_sides(each, stacks) if stacks else is_true_of_code(each))]
    return sum(each.count for each in judged), false


def hunt(start, python, scenario, wanted, *flags, threads=1):
    target = start(python, "hostile.py", scenario, threads)
    judged = taken = dropped = 0
    false = []
    seconds = spent = 0.3
    stops, everywhere = zlib.crc32(f"{python}{scenario}".encode()) >> 8 & 1, os.sched_getaffinity(0)
    while judged < wanted:
        # Half of all rounds stop the thread. In the others it is mostly preempted.
        stops = not stops
        with apart() if stops else nullcontext(os.sched_getaffinity(0)) as cpus:
            pin(target.pid, cpus if threads == 1 else everywhere)
            profile = record("--pid", target.pid, "-d", seconds, "-r", 5000, "--max-hold", "10s", *flags)
        count, wrong = judge(profile, set(target.said))
        judged, taken, dropped, false = judged + count, taken + profile.taken, dropped + profile.dropped, false + wrong
        assert judged or spent < 10
        seconds = min(max(1.1 * (wanted - judged) * spent / (judged or wanted), 0.3), LONGEST_ROUND)
        spent += seconds
    target.kill()
    print(f"\n{scenario}: {taken} taken, {dropped} dropped, {judged} judged, {sum(s.count for s in false)} false")
    return false, taken, dropped


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_no_sample_of_a_hostile_program_is_false(start, python, scenario, scale):
    false, taken, dropped = hunt(start, python, scenario, scale(500, 15_000))
    assert false == []
    assert dropped < 0.05 * taken


@pytest.mark.parametrize("name", ["3.11", "3.13t", "3.14t"])
@pytest.mark.parametrize("scenario", ["through_c", "system_calls", "code"])
def test_no_sample_of_several_busy_threads_is_false(start, name, scenario, scale):
    false, _, _ = hunt(start, interpreter(name), scenario, scale(300, 5000), threads=3)
    assert false == []


@pytest.mark.parametrize("name", ["3.9", "3.11", "3.14t"])
@pytest.mark.parametrize("scenario", ["through_c", "generators", "code"])
def test_no_sample_of_the_python_engine_is_false(start, name, scenario, scale):
    false, _, _ = hunt(start, interpreter(name), scenario, scale(100, 2000), "--engine", "python")
    assert false == []


@pytest.mark.parametrize("name", ["3.10", "3.11", "3.15"])
@pytest.mark.parametrize("scenario", ["calls", "tasks"])
def test_nonblocking_never_stops_and_drops_what_it_cannot_trust(start, name, scenario, scale):
    target = start(interpreter(name), "hostile.py", scenario)
    taken = dropped = wrong = 0
    while taken <= scale(50, 500):  # how few are kept depends on the machine
        profile = record("--pid", target.pid, "-d", scale(1, 5), "-r", 2000, "--nonblocking")
        assert "held: never, no thread was stopped" in profile.comments
        wrong += sum(each.count for each in judge(profile, set(target.said))[1])
        taken, dropped = taken + profile.taken, dropped + profile.dropped
    print(f"\n{scenario}: {taken} taken, {dropped} dropped, {wrong} false")
    # This mode can be wrong, by as much as docs/safety.md says: the bound is on all ticks, as few may be kept.
    assert wrong < 0.05 * (taken + dropped)


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_under_constant_thread_churn_few_samples_fail_and_none_is_anothers(start, python, mode, scale):
    target = start(python, "churn.py")
    profile = record("--pid", target.pid, "-d", scale(1, 10), "-r", 1000, "--mode", mode, "--max-hold", "10s")
    assert profile.dropped < 0.01 * profile.taken, profile.stderr
    assert profile.count("work") > 20
    for sample in profile.within("work"):
        assert sample.functions == ["work", "brief", "run", "_bootstrap_inner", "_bootstrap"]
        assert sample.labels.get("thread_name", sample.labels["number"]) == sample.labels["number"]
    named = sum(sample.count for sample in profile.within("work") if "thread_name" in sample.labels)
    assert named > 0.95 * profile.count("work")
