"""How a group's wall time is split, and the words for each part."""

import pytest

from stillframe.sampler.cli.display.waits import described
from stillframe.sampler.model.splits import Splits, lacks_awaits
from tests.sampler.wall_profiles import BLOCKED, LOOP, RUNNING, SUSPENDED, for_gil, waiting, wall_profile

MS = 10**6
PARENT, CHILD = {"task_name": "parent"}, {"task_name": "child", "awaited_by": "parent"}


def splits_of(samples, key="trace_id"):
    splits = Splits([key])
    splits.add(wall_profile([("main", count, labels) for count, labels in samples])._data)
    return splits


def words_of(samples, most=None):
    return [words.strip() for _, words in described(splits_of(samples).by_value[(None,)], most, 0.02)]


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (waiting("socket", "client"), "waiting for the socket to its client"),
        (waiting("socket"), "waiting for a socket"),
        (waiting("lock", "cache_lock") | {"held_by": "/a"}, "waiting for the lock cache_lock that /a holds"),
        (waiting("file", "/" + "x" * 99 + "/a\x1b.log"), f"waiting for the file …{'x' * 52}/a\\x1b.log"),
        (waiting("process", "12"), "waiting for process 12"),
        (waiting("sleep"), "sleeping"),
        (waiting("ioctl"), "waiting in ioctl()"),
        ({"state": "waiting for the GIL"}, "waiting for the GIL"),
        (BLOCKED, "blocked on something unknown"),
        ({"state": "Ohio"}, "unknown"),
    ],
)
def test_a_wait_is_described_with_what_is_known_of_it(labels, words):
    assert words_of([(1, labels)]) == [f"100% {words}"]


def test_a_holder_is_blamed_only_for_its_share():
    samples = [(30, for_gil("/a", "f")), (25, for_gil("/a", "g")), (45, for_gil("/b", "h"))]
    assert words_of(samples) == ["100% waiting for the GIL (55% of it held by /a most often in f)"]


def test_many_small_waits_of_one_sort_are_added_up_in_bounded_memory():
    samples = [(5000, waiting("file", "/big")), *((1, waiting("file", f"/tmp/{at}")) for at in range(5000))]
    assert words_of(samples, 4) == ["50% waiting for the file /big", "50% waiting for various files"]
    split = splits_of(samples).by_value[(None,)]
    assert len(split.parts()) <= 2000 and split.total == 100_000 * MS


@pytest.mark.parametrize(
    ("worked", "expected"), [(6, ["60% its own CPU", "40% waiting for another thread"]), (30, ["100% its own CPU"])]
)
def test_a_task_waits_for_a_thread_only_as_long_as_that_does_not_work_for_it(worked, expected):
    assert words_of([(10, PARENT | waiting("thread", state=SUSPENDED)), (worked, RUNNING)]) == expected


def test_a_chain_of_tasks_that_ends_in_a_thread_counts_once():
    samples = [
        (12, PARENT | waiting("task", state=SUSPENDED)),
        (10, CHILD | waiting("thread", state=SUSPENDED)),
        (10, waiting("sleep")),
    ]
    assert words_of(samples) == ["83% sleeping", "17% waiting for other tasks"]


def test_a_task_by_itself_keeps_its_wait_for_others():
    splits = splits_of([(10, CHILD | waiting("task", state=SUSPENDED))], "task_name")
    assert splits.by_value[("child",)].total == 100 * MS


def test_the_slowest_of_many_requests_stay_exact_while_the_others_are_let_go():
    splits = Splits(["trace_id"], kept=3)
    for piece in range(20):
        light = [("main", 1, RUNNING | {"trace_id": f"{piece}-{at}"}) for at in range(20)]
        long = [("main", 1 + piece, RUNNING | {"trace_id": "long"})] * (piece < 10)
        splits.add(wall_profile([*light, *long, ("main", 99, RUNNING | {"trace_id": "[other]"})])._data)
        assert len(splits.by_value) <= 55
    assert [(value, split.total) for (value,), split in splits.slowest(1)] == [("long", 550 * MS)] and splits.is_thinned


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        ([(LOOP, 1, BLOCKED)], True),
        ([("Hub.run@/venv/site-packages/gevent/hub.py", 1, BLOCKED)], True),
        ([("handle", 1, RUNNING | PARENT)], True),
        ([(LOOP, 1, BLOCKED), ("handle", 1, SUSPENDED | PARENT)], False),
        ([("run;<module>@/usr/lib/python3.12/asyncio/runners.py", 1, RUNNING)], False),
    ],
)
def test_awaits_are_missing_if_a_loop_runs_and_no_task_was_seen_suspended(samples, expected):
    assert lacks_awaits(wall_profile(samples)._data) == expected
