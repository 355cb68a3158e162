"""What the summary and `report` print of waits and of idle time."""

import json
import shutil
import time

import pytest

from stillframe import Profile
from stillframe.sampler.cli.arguments.command_line import parse
from stillframe.sampler.cli.commands import report as command
from stillframe.sampler.cli.display.summary import summarize
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats.pprof.write_digest import encode
from tests.harness import ROOT, made_profile, stillframe
from tests.sampler.wall_profiles import BLOCKED, CHECKOUT, IDLE, LOOP, RUNNING, SHOP, SUSPENDED, waiting, wall_profile

S = 10**9
SET_ASIDE = "  idle: 27.0 s (90.0%) of waiting for work is set aside, which leaves 3.00 s"


@pytest.fixture
def report(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, on a file with these samples, or on a path."""
    monkeypatch.chdir(tmp_path)

    def report(source, *flags):
        if isinstance(source, list):
            wall_profile(source).write(source := "p.pb.gz")
        assert command.run(parse(["report", str(source), *flags])) == 0
        return capsys.readouterr().out

    return report


def store_in(directory, profile, kind, ages):
    directory.mkdir(exist_ok=True)
    for at, age in enumerate(ages):
        start = time.strftime("%Y%m%dT%H%M%S", time.gmtime(time.time() - age))
        (directory / f"{start}.000Z_10000ms_{kind}_bed41ce5-{at}.v1.pb.gz").write_bytes(encode(profile._data))
    return directory


def test_requests_are_listed_slowest_first_with_what_they_waited_for(tmp_path):
    wall_profile(SHOP).write(tmp_path / "p.pb.gz")
    said = stillframe("report", tmp_path / "p.pb.gz", "--requests").stdout
    assert SET_ASIDE in said and "await" not in said and "side by side adds up" in said
    assert said.endswith("""
trace_id=a1: 2.00 s, endpoint=/checkout
    400 ms  20% its own CPU
    800 ms  40% waiting for the GIL that /export holds in render_csv
    700 ms  35% waiting for the socket to 10.0.0.5:5432
    100 ms   5% collecting garbage

trace_id=b2: 1.00 s, endpoint=/export
    900 ms  90% its own CPU
    100 ms  10% waiting for a CPU
""")


def test_requests_as_json_are_merged_filtered_and_limited(report):
    report(SHOP)
    found = json.loads(report("p.pb.gz", "p.pb.gz", "--requests", "--json", "--limit", "1"))
    (request,) = found["requests"]
    assert (found["total"], found["idle"], request["total"], request["endpoint"]) == (
        60 * S,
        54 * S,
        4 * S,
        "/checkout",
    )
    holder = {"held_by": "/export", "held_by_time": 1.6 * S, "held_in": "render_csv", "held_in_time": 1.6 * S}
    assert request["parts"][1:3] == [
        {"kind": "gil", "time": 1.6 * S, **holder},
        {"kind": "wait", "waits_for": "socket", "waits_on": "10.0.0.5:5432", "time": 1.4 * S},
    ]
    said = report(SHOP, "--requests", "--by", "endpoint", "--where", "trace_id=b2")
    assert "\nendpoint=/export: 1.00 s\n" in said and "/checkout" not in said


def test_merged_traces_are_no_request(report):
    said = report([*SHOP, ("serve", 900, RUNNING | {"trace_id": "[other]"})], "--requests", "--limit", "1")
    assert "The slowest of 2 traces" in said and "trace_id=a1" in said and "Another 9.00 s is of traces" in said


def test_a_stores_requests_come_from_its_wall_profiles_in_the_window(report, tmp_path):
    task = {"tenant": "acme", "task_name": "t"}
    samples = [(f"f{at}", 1, RUNNING | {"tenant": "acme", "trace_id": str(at)}) for at in range(200)]  # for a digest
    profile = wall_profile([*samples, ("wait", 300, task | waiting("thread", state=SUSPENDED))])
    store = store_in(tmp_path / "store", made_profile([("main", 1)]), "cpu", [60])
    with pytest.raises(ProfileError, match=r"no wall profiles.*--mode wall"):
        report(store, "--requests")
    store_in(store, profile, "wall", [60, 120, 7200])
    assert "tenant=acme: 6.00 s\n    4.00 s  67% its own CPU\n" in report(
        store, "--requests", "--by=tenant", "--since=1h"
    )
    assert "The 10 slowest of 200 traces" in report(store, "--requests")


def test_a_profile_that_cannot_answer_says_what_to_do(report):
    made_profile(SHOP).write("cpu.pb.gz")
    for path in "cpu.pb.gz", shutil.copy(ROOT / "tests/stored/released/gil.pb.gz", "."):
        with pytest.raises(ProfileError, match="record with --mode wall"):
            report(path, "--requests")
    with pytest.raises(ProfileError, match=r"no sample has a trace_id. Give --by.* The samples have endpoint, job."):
        report([("main", 1, RUNNING | {"job": "7", "endpoint": "/"})], "--requests")
    said = report([("main", 1, BLOCKED | CHECKOUT)], "--requests")
    assert "an earlier release's" in said and "100% blocked on something unknown" in said


def test_missing_awaits_are_told_of_whatever_is_filtered_out(report):
    samples = [(LOOP, 9, IDLE), ("handle", 1, CHECKOUT | RUNNING | {"task_name": "t"})]
    flags = "--requests", "--where", "state=running"
    assert "--tasks" in report(samples, *flags) and "--tasks" in summarize(wall_profile(samples)._data)
    samples.append(("handle", 5, CHECKOUT | SUSPENDED | {"task_name": "t"}))
    assert "--tasks" not in report(samples, *flags) + summarize(wall_profile(samples)._data)


def test_the_summary_splits_each_endpoint_before_its_functions_and_without_idle_time():
    summary = summarize(wall_profile(SHOP)._data)
    splits, _, hottest = summary.partition("Hottest functions")
    assert "30.00 s of wall time" in splits and SET_ASIDE in splits and max(map(len, summary.splitlines())) <= 120
    assert (
        "2.00 s endpoint=/checkout: 20% its own CPU, 40% waiting for the GIL that /export holds in render_csv, "
        "35% waiting for the socket to 10.0.0.5:5432, 5% collecting garbage 1.00 s endpoint=/export: 90% its own CPU"
    ) in " ".join(splits.split())
    assert "66.7%  endpoint=/checkout" in hottest and "  waits_for=socket\n" in hottest
    assert not any(word in hottest for word in ("next_job", "held_", "waits_on"))


def test_with_no_endpoints_the_summary_splits_the_whole():
    summary = summarize(wall_profile([("main", 25, RUNNING), ("main", 75, waiting("sleep"))])._data)
    assert "adds up):\n   1.00 s  25% its own CPU, 75% sleeping\n" in summary and "idle" not in summary


def test_only_the_text_of_a_report_sets_idle_time_aside_and_not_when_asked_about_waits(report):
    said = report(SHOP, "-o", "q.pb.gz")
    assert SET_ASIDE in said and "next_job" not in said and "1.00 s  33.3%  render_csv" in said
    assert Profile.load("q.pb.gz").total == json.loads(report(SHOP, "--json"))["total"] == 30 * S
    for flags in ("--by", "waits_for"), ("--where", "waits_for=work"):
        assert "next_job" in (said := report(SHOP, *flags)) and "set aside" not in said
    assert "set aside" not in report(SHOP, "--type", "cpu")


@pytest.mark.parametrize(("stack", "advice"), [("next_job", "while it has requests"), (LOOP, "--tasks")])
def test_an_idle_process_gets_advice_and_no_table(report, stack, advice):
    samples = [(stack, 100, IDLE)]
    for said in report(samples), report(samples, "--requests"), summarize(wall_profile(samples)._data):
        assert "Every thread was waiting for work" in said and advice in said and "function" not in said


def test_the_details_of_waits_are_not_uploaded_by_default():
    omitted = parse(["agent", "--pid", "1", "--store", "s"]).push_omit
    assert {"waits_on", "held_by", "held_in"} <= {*omitted} and "waits_for" not in omitted
