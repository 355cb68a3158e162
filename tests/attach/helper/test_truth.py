"""Never lie: every sample of a hostile program is a stack that existed, under its own label."""

import os
import signal
import time
from collections import Counter
from contextlib import nullcontext

import pytest

from ci import programs
from tests.chance import at_most
from tests.collecting import without_collection
from tests.harness import (
    apart,
    everyday,
    finished,
    gather,
    helper_of,
    interpreter,
    let_work,
    matrix,
    pin,
    record,
    start_recording,
    wait_until,
)

SCENARIOS = ["calls", "through_c", "generators", "exceptions", "system_calls", "tasks", "code"]
ROOTS = (["run", "<module>"], ["run", "run", "_bootstrap_inner", "_bootstrap"])
ASYNCIO = ["_run", "_run_once", "run_forever", "run_until_complete"]
LONGEST_ROUND = 4000  # samples, which fit the limit on a label's values even if each has its own
UNTIL_SETTLED, FAILED_AUDIT = 0.8, "was freed before it could be checked"
# The rates of docs/safety.md.
DROPPED, DROPPED_AMONG_NEW_THREADS = 0.01, 0.001
FALSE_WITHOUT_A_STOP = {"calls": 0.01, "tasks": 0.001}
FALSE_AMONG_FRAME_OBJECTS = 0.05  # before 3.11, where each call takes its frame from the heap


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
        each
        for each in map(without_collection, profile.samples)
        if any(f in ("a", "b") or f.startswith("made") for _, f, _ in each.frames)
    ]
    judged = [each for each in judged if each.labels.get("number") != "[other]"]  # a round that ran on too long
    false = [each for each in judged if not (is_true_of_sides(each, stacks) if stacks else is_true_of_code(each))]
    return sum(each.count for each in judged), false


def hunt(start, python, scenario, wanted, threads=1):
    target, everywhere = start(python, "hostile.py", scenario, threads), os.sched_getaffinity(0)
    taken = dropped = 0
    false = []
    for stops in True, False:  # otherwise the thread is displaced
        judged = 0
        while judged < wanted / 2:
            with apart() if stops else nullcontext(everywhere) as cpus:
                pin(target.pid, cpus if threads == 1 or stops else everywhere)
                profile = gather(target.pid, lambda each: each.taken >= min(wanted / 2, LONGEST_ROUND), rate=5000)
            count, wrong = judge(profile, set(target.said))
            judged, taken, dropped = judged + count, taken + profile.taken, dropped + profile.dropped
            false += wrong
    print(f"\n{scenario}: {taken} taken, {dropped} dropped, {sum(each.count for each in false)} false")
    assert false == []
    assert dropped <= at_most(DROPPED, taken + dropped)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_no_sample_of_a_hostile_program_is_false(start, python, scenario, scale):
    hunt(start, python, scenario, scale(400, 15_000))


@pytest.mark.parametrize("name", matrix(["3.11", "3.13t", "3.14t"], ["3.11", "3.14t"]))
@pytest.mark.parametrize("scenario", ["through_c", "system_calls", "code"])
def test_no_sample_of_several_busy_threads_is_false(start, name, scenario, scale):
    hunt(start, interpreter(name), scenario, scale(300, 5000), threads=3)


@pytest.mark.parametrize("name", matrix(programs.SERIES, ["3.12", "3.14"]))
def test_a_reading_that_the_target_ran_through_misleads_no_later_one(start, spawn, tmp_path, name, scale):
    """Each suspension of the helper does what a busy host does now and then: the thread runs on, in mid-reading."""
    target, path = start(interpreter(name), "hostile.py", "code"), tmp_path / "p.pb.gz"
    for _ in range(scale(1, 20)):
        recording = start_recording(spawn, path, "--pid", target.pid, "--rate", 5000, "--max-hold", "10s")
        helper = helper_of(recording).pid
        for number in [signal.SIGSTOP, signal.SIGCONT] * 3000:
            os.kill(helper, number)
            time.sleep(0.0001)
        recording.send_signal(signal.SIGINT)
        judged, false = judge(finished(recording, path), set())
        assert judged and false == []


def is_true_of_replaced_code(sample):
    index = next(index for index, name in enumerate(sample.functions) if name.startswith("generation"))
    number, (_, file, line) = sample.labels.get("number"), sample.frames[index]
    return (
        sample.functions[index] == f"generation{number}"
        and file.endswith("plugin.py")
        and line - int(number) % 50 * 10 in (1, 2, 3)
        and sample.labels.get("late") == (number if int(number) % 2 else None)
    )


@pytest.mark.parametrize("name", matrix(programs.SERIES, ["3.11", "3.13"]))
@pytest.mark.parametrize("how", ["patched", "reimported", "returning", "foreign"])
def test_no_sample_is_false_where_long_lived_code_is_replaced(start, tmp_path, name, how, scale):
    """A failed audit ends all settling for a minute, so each round attaches anew."""
    target, counts = start(interpreter(name), "replacing.py", how, tmp_path), Counter()
    settles = name in ("3.9", "3.10", "3.11", "3.12")

    def replace_twice(_):
        for seconds in UNTIL_SETTLED, UNTIL_SETTLED, 0.1:
            let_work(target.pid, seconds)
            counts["reused"] = target.ask()
        return True

    def is_thorough():
        profile = gather(target.pid, replace_twice, rate=scale(2000, 5000), labels={"late": "holder.late"})
        samples = [each for each in profile.samples if any(x.startswith("generation") for x in each.functions)]
        assert [each for each in samples if not is_true_of_replaced_code(each)] == []
        counts.update(judged=sum(each.count for each in samples), audits=FAILED_AUDIT in str(profile.comments))
        counts.update(taken=profile.taken, dropped=profile.dropped)
        is_caught = counts["audits"] or not (settles and how == "patched")
        return counts["judged"] > scale(100, 30_000) and counts["reused"] and is_caught

    wait_until(is_thorough, "samples of code at reused addresses")
    print(f"\n{how}: {dict(counts)}, 0 false")
    assert settles or not counts["audits"]


@pytest.mark.parametrize("name", ["3.11", "3.12"])
@pytest.mark.parametrize("ending", ["pass", "os._exit(0)"])
def test_settled_code_costs_no_sample_when_its_program_ends(tmp_path, name, ending):
    spin = "def spin():\n    while time.process_time() < 1.2:\n        sum(range(9999))"
    (tmp_path / "plugin.py").write_text(f"import time\n{spin}\ndef work():\n    spin()")
    profile = record("--", interpreter(name), "-Bc", f"import os, plugin; plugin.work(); {ending}", cwd=tmp_path)
    assert profile.count("work") > 0 and FAILED_AUDIT not in str(profile.comments)


@pytest.mark.parametrize("name", ["3.10", everyday("3.11", when=False), "3.15"])
@pytest.mark.parametrize("scenario", ["calls", "tasks"])
def test_nonblocking_never_stops_and_drops_what_it_cannot_trust(start, name, scenario, scale):
    target = start(interpreter(name), "hostile.py", scenario)
    with apart() as cpus:
        pin(target.pid, cpus)
        profile = gather(target.pid, scale(500, 10_000), rate=2000, nonblocking=True)
    wrong = sum(each.count for each in judge(profile, set(target.said))[1])
    print(f"\n{scenario}: {profile.taken} taken, {profile.dropped} dropped, {wrong} false")
    assert "held: never, no thread was stopped" in profile.comments
    share = FALSE_AMONG_FRAME_OBJECTS if (name, scenario) == ("3.10", "calls") else FALSE_WITHOUT_A_STOP[scenario]
    assert wrong <= at_most(share, profile.taken)


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_under_constant_thread_churn_few_samples_fail_and_none_is_anothers(start, python, mode, scale):
    target = start(python, "churn.py")
    profile = gather(target.pid, lambda each: each.count("work") > scale(100, 2000), rate=1000, mode=mode)
    print(f"\nchurn: {profile.taken} taken, {profile.dropped} dropped")
    assert profile.dropped <= at_most(DROPPED_AMONG_NEW_THREADS, profile.taken + profile.dropped)
    for sample in map(without_collection, profile.within("work")):
        assert sample.functions == ["work", "brief", "run", "_bootstrap_inner", "_bootstrap"]
        assert sample.labels["thread_name"] == sample.labels["number"]
