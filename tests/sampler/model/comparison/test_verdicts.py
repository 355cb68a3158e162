"""How often `diff --threshold 5%` is right about real recordings. It prints the rates that docs/diff.md gives."""

import json
import random
import subprocess
from collections import Counter
from typing import NamedTuple

import pytest

from tests.harness import STILLFRAME, TARGETS, interpreter, stillframe

pytestmark = [pytest.mark.full_matrix, pytest.mark.alone]

PAIRS, MOST_FALSE, LEAST_NAMED = 100, 2, 95
LEAST_TOGETHER = 85  # each of five steps seems to stand apart in one pair of a hundred
ADDED, WORK = 0.15, 8000
RECORD = "record", "--rate", 1000


class Run(NamedTuple):
    path: str
    spent: Counter  # by the program's own clock


class Verdict(NamedTuple):
    failed: bool
    named: bool
    together: bool


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command, path, *job):
    done = stillframe(*command, "-o", path, "--", interpreter("3.12"), TARGETS / "release.py", *job)
    return Run(path, Counter(json.loads(done.stdout.splitlines()[0])))


def recordings(command, *job, share=0.2):
    """For each pair: the old release, the same again, and one whose `render`, which had this share, adds 15%."""
    chosen, extras, triples = random.Random(1), (0, 0, ADDED / share), []
    for number in range(PAIRS):
        runs = {at: run(command, f"{number}-{at}.pb.gz", *job, extras[at]) for at in chosen.sample(range(3), 3)}
        triples.append([runs[at] for at in range(3)])
    return triples


def verdict(before, after):
    command = *STILLFRAME, "diff", before.path, after.path, "--threshold", "5%"
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == ("over --threshold" in done.stderr), done.stderr
    return Verdict(bool(done.returncode), "render (" in done.stderr, "moved together" in done.stderr)


def judged(title, triples):
    unchanged, changed = ([verdict(each[0], each[side]) for each in triples] for side in (1, 2))
    print(
        f"\n{title}: of {PAIRS} unchanged pairs {sum(each.failed for each in unchanged)} fail, "
        f"{sum(each.together for each in unchanged)} as moved together; of {PAIRS} changed pairs "
        f"{sum(each.named for each in changed)} fail and name the function, "
        f"and {sum(each.together for each in changed)} are said to have moved together"
    )
    return unchanged, changed


def assert_rates(unchanged, changed):
    assert sum(each.failed for each in unchanged) <= MOST_FALSE
    assert sum(each.named for each in changed) >= LEAST_NAMED


def test_verdicts_on_memory():
    assert_rates(*judged("400 MB", recordings(["heap"], "memory", 1, 80_000)))


def test_verdicts_on_time_that_the_host_cannot_move():
    assert_rates(*judged("a fixed CPU time", recordings(RECORD, "clock", 1, 300_000)))


def growths(before, after):
    """Of each step and of the whole, as shares of the whole before, by the program's own clock."""
    steps = {name: (after.spent[name] - each) / before.spent.total() for name, each in before.spent.items()}
    return steps | {"all": sum(steps.values())}


@pytest.mark.parametrize("rounds", [1, 200], ids=["in_turn", "mixed"])
def test_verdicts_on_a_fixed_amount_of_work_follow_the_programs_own_clock(rounds):
    """On a host whose speed drifts, an unchanged run can really be slower, and a changed one no slower."""
    usual = sum((run(RECORD, "usual.pb.gz", "work", 200, WORK, 0).spent for _ in range(3)), Counter())
    triples = recordings(RECORD, "work", rounds, WORK, share=usual["render"] / usual.total())
    drifts = [growths(before, same)["all"] for before, same, _ in triples]
    unchanged, changed = judged(f"{rounds} rounds, drifting by {min(drifts):+.0%} to {max(drifts):+.0%}", triples)
    steady = [each for each, runs in zip(unchanged, triples, strict=True) if max(growths(*runs[:2]).values()) < 0.025]
    slower = [each for each, runs in zip(changed, triples, strict=True) if growths(*runs[::2])["render"] > 0.125]
    assert min(len(steady), len(slower)) >= PAIRS / 10, "this host drifts too much to tell"
    assert sum(each.failed for each in steady) <= MOST_FALSE
    assert sum(not each.named for each in slower) <= PAIRS - LEAST_NAMED


def test_a_run_that_is_slower_throughout_is_said_to_have_moved_together():
    found = [
        verdict(*(run(RECORD, f"{size}.pb.gz", "clock", 1, size, 0) for size in (300_000, 375_000)))
        for _ in range(PAIRS)
    ]
    together = sum(each.together for each in found)
    print(f"\nevery step 25% slower: {together} of {PAIRS} pairs fail as moved together")
    assert together >= LEAST_TOGETHER
