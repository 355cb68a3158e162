"""Snapshots, once and on a schedule."""

import json
import subprocess
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from stillframe.sampler.agent.schedule import next_run, normalized
from tests.harness import STILLFRAME, functions, interpreter, stillframe, stored, unique, wait_until


def spans(directory):
    return [(x.message.time_nanos, x.message.time_nanos + x.message.duration_nanos) for x in stored(directory)]


def test_it_stores_a_profile_and_a_dump_of_each_match(start, tmp_path):
    mark = unique()
    pids = {start(interpreter(name), "busy.py", mark).pid for name in ("3.9", "3.14")}
    said = stillframe("snapshot", "--match", mark, "--store", tmp_path, "--duration", "0.5s").stdout
    assert sorted(said.split()) == sorted(map(str, tmp_path.glob("2*")))
    (profile,) = stored(tmp_path)
    assert {int(pid) for pid in profile.time_by("pid", "spin")} == pids
    dumps = [json.loads(path.read_text()) for path in tmp_path.glob("*.json")]
    assert {each["pid"]: functions(each["threads"][0])[0] for each in dumps} == dict.fromkeys(pids, "spin")


def test_no_match_or_an_unreadable_one_is_a_failure(start, tmp_path):
    flags = "snapshot", "--match", (mark := unique()), "--store", tmp_path, "-d", 0.2
    assert "no Python process" in stillframe(*flags, status=1).stderr and not stored(tmp_path)
    for name in "3.8", "3.12":
        start(interpreter(name), "busy.py", mark)
    assert "could not be read" in stillframe(*flags, status=1).stderr and stored(tmp_path)


def test_runs_never_overlap_on_a_schedule_or_beside_another(start, spawn, tmp_path):
    flags = "snapshot", "--pid", start(interpreter("3.12"), "busy.py").pid, "--store", tmp_path, "-d", 1
    scheduled = spawn(*STILLFRAME, *flags, "--schedule", "* * * * * *", "--jitter", "100ms", stderr=subprocess.PIPE)
    stillframe(*flags)
    wait_until(lambda: len(spans(tmp_path)) >= 3)
    scheduled.terminate()
    assert scheduled.wait(30) == 0 and "is passed over" in scheduled.stderr.read()
    assert all(earlier[1] < later[0] for earlier, later in pairwise(spans(tmp_path)))


def runs(expression, day, zone="America/New_York"):
    """On that day, by the wall clock."""
    zone, found = ZoneInfo(zone), []
    due = datetime.fromisoformat(day).replace(tzinfo=zone).timestamp() - 1
    while str((at := datetime.fromtimestamp(due := next_run(normalized(expression), zone, due), zone)).date()) == day:
        found.append(f"{at:%H:%M}")
    return found


@pytest.mark.parametrize(
    ("expression", "forward", "back"),
    [
        ("30 2 * * *", ["03:30"], ["02:30"]),
        ("30 1 * * SUN", ["01:30"], ["01:30"]),
        ("*/30 1-2 * * *", ["01:00", "01:30", "03:00", "03:30"], ["01:00", "01:30", "02:00", "02:30"]),
        ("@Daily", ["00:00"], ["00:00"]),
    ],
)
def test_daylight_saving_neither_doubles_nor_skips_a_run(expression, forward, back):
    assert (runs(expression, "2026-03-08"), runs(expression, "2026-11-01")) == (forward, back)


@pytest.mark.parametrize("expression", ["15 * * * *", "15 0-23 * * *"])
def test_an_hourly_schedule_follows_real_time(expression):
    assert (len(runs(expression, "2026-03-08")), len(runs(expression, "2026-11-01"))) == (23, 25)


def test_a_restart_in_the_repeated_hour_does_not_run_again():
    zone = ZoneInfo("America/New_York")
    due = next_run("30 1 * * *", zone, datetime(2026, 11, 1, 1, 10, fold=1, tzinfo=zone).timestamp())
    assert datetime.fromtimestamp(due, zone) == datetime(2026, 11, 2, 1, 30, tzinfo=zone)
