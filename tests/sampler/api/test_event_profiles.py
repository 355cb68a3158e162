"""Events that an application records itself."""

import contextvars
import math
import sys
import threading
import tracemalloc

import pytest

from stillframe import EventProfile
from stillframe.sampler.api import event_profile
from stillframe.sampler.sources.application import table
from tests.chance import estimate_near
from tests.harness import TARGETS, record, report, stillframe, stored, wait_until

S = 10**9


@pytest.fixture(autouse=True)
def seeded():
    event_profile._chance.seed(1)


def values(events):
    """Count and weight by the innermost function."""
    sums = {}
    for sample in events.profile().samples():
        name = sample.stack[0].function.rpartition(".")[2]
        sums[name] = tuple(map(sum, zip(sums.get(name, (0, 0)), sample.values, strict=True)))
    return sums


def test_by_default_every_event_is_kept_with_its_callers_stack_and_labels(request):
    events = EventProfile("queries", "seconds")

    def wrapper(skip):
        events.event(0.25, skip)

    def view():
        contextvars.ContextVar("profile_labels").set({"tenant": "acme", "user": 7, "session": object()})
        for skip in 0, 1, 1:
            wrapper(skip)

    contextvars.Context().run(view)
    assert values(events) == {"wrapper": (1, S // 4), "view": (2, S // 2)}
    assert events.profile().value_types == (("events", "count"), ("queries", "nanoseconds"))
    labels = {"endpoint": request.node.nodeid, "tenant": "acme", "user": "7"}  # pytest gives the first
    assert [each.labels for each in events.profile().samples()] == [labels] * 2


def test_small_events_get_their_fair_chance_even_after_a_huge_one():
    events = EventProfile("bytes")
    events.set_sample_rate(10)

    def huge():
        events.event(1e9)

    def small():
        for _ in range(100):
            events.event(0.1)

    for _ in range(2000):
        huge()
        small()
    assert values(events)["huge"] == pytest.approx((2000, 2e12))
    assert values(events)["small"] == estimate_near((200_000, 20_000), 2000)
    samples = values(events)["small"][0] * -math.expm1(-0.01)
    assert samples == pytest.approx(round(samples), abs=0.02) and samples == estimate_near(2000, 2000)


def test_misuse_is_an_error():
    events, things = EventProfile("a"), EventProfile("b")
    events.set_sample_rate(1e12)
    for _ in range(2):  # before the first event, and on the fast path
        for weight in -1, -1e-30, math.nan, math.inf, -math.inf, 1e300:
            with pytest.raises(ValueError, match="weight"):
                events.event(weight)
        events.event(0)
    things.add("key")
    for mixed in lambda: events.add(1), lambda: events.remove(1), things.event:
        with pytest.raises(RuntimeError, match="never both"):
            mixed()
    with pytest.raises(RuntimeError, match="before its first"):
        events.set_sample_rate(1)
    with pytest.raises(ValueError, match="already"):
        things.add("key")
    with pytest.raises(ValueError, match="rate"):
        EventProfile("c").set_sample_rate(math.nan)


def test_live_things_are_added_and_removed_from_any_thread():
    things = EventProfile("connections")

    def connect(first):
        for key in range(first, first + 500):
            things.add(key)
            if key % 5:
                things.remove(key)

    threads = [threading.Thread(target=connect, args=(500 * n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    things.remove("never added")
    assert values(things) == {"connect": (400, 400)}


def test_memory_follows_stacks_not_events_or_ever_new_labels_and_fractions_add_up():
    events, labels = EventProfile("cost", "dollars"), contextvars.ContextVar("profile_labels")

    def spend(first):
        for number in range(first, first + 2000):
            labels.set({"request": number})
            events.event(0.001)

    contextvars.Context().run(spend, 0)
    tracemalloc.start()
    contextvars.Context().run(spend, 2000)
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown < 50_000 and values(events) == {"spend": (4000, 4)}


def test_a_full_table_keeps_the_totals(monkeypatch):
    monkeypatch.setattr(table, "SIZE", 32 << 10)
    events = EventProfile("calls")
    for number in range(1000):
        exec(compile("events.event()", f"file{number}", "exec"))
    assert values(events).keys() == {"<module>", "[table full]"} and events.profile().total == 1000


def test_they_are_collected_from_outside_by_name(start, tmp_path):
    target = start(sys.executable, "queries.py")
    target.ask(9)
    profile = record("--pid", target.pid, "--event", "app:queries", command="events")
    assert (profile.sum("events", "query", tenant="acme"), profile.sum("queries")) == (10, 2.5 * S)
    assert record("--pid", target.pid, "-e", "app:connections", "-d", 0.1, command="events").sum("inuse_objects") == 10
    assert not record("--pid", target.pid, "-e", "app:queries", "-d", 0.1, command="events").samples
    said = stillframe("events", "--pid", target.pid, "-e", "app:query", cwd=tmp_path, status=1).stderr
    assert "It has connections, queries" in said


def test_those_of_a_command_and_its_children_are_collected_after_their_end():
    profile = record("-e", "app:queries", "--", sys.executable, TARGETS / "queries.py", command="events", input="3\n")
    assert sorted(profile.time_by("pid").values()) == [S // 4, S]


def test_the_agent_stores_each_periods_events_once(start, agent):
    target = start(sys.executable, "queries.py")
    running = agent("--pid", target.pid, "--event", "app:queries", "--event", "app:connections", "--period", 0.1)
    for rounds in 3, 4:
        target.ask(rounds)
        known = len(stored(running.store))
        wait_until(lambda: len(stored(running.store)) > known + 6)  # noqa: B023
    running.stop()
    assert report(running.store, "--type", "queries")["total"] == 1.75 * S
    assert report(running.store, "--type", "connections")["total"] == 8
    running = agent("--pid", target.pid, "--event", "app:connections", "--period", 0.1, "-v")
    running.says("connections")
    target.kill()
    assert running.process.wait(120) == 0 and report(running.store, "--type", "connections")["total"] == 0
