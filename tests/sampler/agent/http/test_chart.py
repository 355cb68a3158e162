"""The chart's work for each request, and its memory, are bounded."""

import threading
import time
from types import SimpleNamespace

import pytest

from stillframe.sampler.agent.http.console import chart
from stillframe.sampler.formats.pprof import write_digest
from stillframe.sampler.sinks.store.directory import Store
from stillframe.sampler.sinks.store.query import Window
from tests.harness import made_profile

START, FILES = 1_700_000_000, 12


@pytest.fixture
def ask(tmp_path, monkeypatch):
    """Charts three columns of four files each, and reads one file a request. The files of column N have N + 1 cores."""
    store = Store(tmp_path, 1e10, 1 << 30)
    for at in range(FILES):
        profile = made_profile([("main", 1000 * (at // 4 + 1), {"endpoint": "/a"})])
        store.put(store.name((START + 10 * at) * 10**9, 10**10, "cpu"), write_digest.encode(profile._data))
    for name, value in ("COLUMNS", 3), ("_READING_TIME", -1), ("_FIRST_SHARE", 1e9), ("_SHARE", 1e9):
        monkeypatch.setattr(chart, name, value)
    agent = SimpleNamespace(archive=SimpleNamespace(store=store), settings=SimpleNamespace(mode="wall"))
    agent.cutting, agent.started, agent.stored_until = threading.Lock(), time.time(), time.time()
    made = chart.Chart(agent)
    return lambda seconds=10 * FILES: made.as_json("cpu", Window(START, START + seconds))


def test_each_column_gets_a_file_first_and_is_an_estimate_until_it_has_all(ask):
    answers = [ask() for _ in range(FILES)]
    assert [each["unread"] for each in answers] == [*reversed(range(FILES))]
    assert answers[0]["columns"] == [None, None, [3e9, 0]] and answers[2]["estimated"] == [0, 1, 2]
    assert answers[2]["columns"] == answers[-1]["columns"] == [[1e9, 0], [2e9, 0], [3e9, 0]]
    assert not answers[-1]["estimated"] and not answers[-1]["is_reading"] and not answers[-1]["gaps"]


def test_requests_that_come_too_soon_read_nothing(ask, monkeypatch):
    monkeypatch.setattr(chart, "_FIRST_SHARE", 1e-9)
    assert [ask()["unread"] for _ in range(3)] == [FILES - 1] * 3 and ask()["wait"] > 1


def test_past_its_memory_it_stops_reading_and_a_shorter_chart_makes_room(ask, monkeypatch):
    monkeypatch.setattr(chart, "MAX_REMEMBERED", 6)
    *_, whole = (ask() for _ in range(FILES))
    assert (whole["unread"], whole["is_reading"]) == (6, False)
    *_, half = (ask(60) for _ in range(FILES))
    assert half["unread"] == 0 and ask()["unread"] >= 6


def test_a_damaged_file_is_counted_and_not_taken_for_idle_time(ask, tmp_path):
    min(tmp_path.glob("*.pb.gz")).write_bytes(b"\x1f\x8b")
    *_, last = (ask() for _ in range(FILES))
    assert (last["unreadable"], last["estimated"], last["columns"][0]) == (1, [0], [1e9, 0])
