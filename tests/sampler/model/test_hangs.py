"""The facts about stalls and deadlocks stay bounded, survive a file, and are shown as text."""

from functools import reduce

from stillframe import Profile
from stillframe.sampler.model.facts import Facts
from stillframe.sampler.model.hangs import (
    MAX_PLACES,
    Deadlock,
    DeadlockedThread,
    StallPlace,
    Stalls,
    StallsAt,
    StallSum,
)

MS = 10**6


def stalled(length, **place):
    one = StallSum(1, length * MS, length * MS)
    return Facts(stalls=Stalls(one, (StallsAt(StallPlace("view", "/srv/app.py", state="blocked", **place), one),)))


def test_many_places_keep_the_sum_exact_and_the_worst_places():
    stalls = reduce(Facts.plus, [Facts(), *(stalled(101 + line, line=line) for line in range(200)), Facts()]).stalls
    assert stalls.sum[:3] == (200, sum(range(101, 301)) * MS, 300 * MS)
    assert [each.place.line for each in stalls.places] == [*range(199, 199 - MAX_PLACES, -1)]


def test_hangs_survive_a_file_and_a_merge_and_names_stay_text(written):
    threads = DeadlockedThread(5, "pay\x1b[2J", "lock", "stock"), DeadlockedThread(6, "", "thread")
    paths = []
    for length, task in (1999, "Task\n1"), (200, "Task-2"):
        facts = stalled(length, line=3, task_name=task, waits_for="socket", waits_on="10.0.0.5:5432")
        paths.append(written(f"{length}.pb.gz", [("a", 1)], stalls=facts.stalls, deadlocks=(Deadlock(4, threads),)))
    assert Profile.load(paths[0]).merge(Profile.load(paths[1])).comments[-4:] == (
        "merged from 2 profiles",
        r'deadlock: thread 5 "pay\x1b[2J" waits for the lock stock, held by thread 6; thread 6 waits for thread 5 '
        r'"pay\x1b[2J" to end. '
        "`stillframe dump --pid 4` shows where.",
        "event loop stalls: 2 for at least 2.19 s (longest 1.99 s)",
        "stalled: 2 for at least 2.19 s (longest 1.99 s), blocked on socket 10.0.0.5:5432 in view (app.py:3), "
        r"task_name=Task\n1",
    )
