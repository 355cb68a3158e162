"""The field's own viewers open what we write, and every format tells the same totals."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections import Counter

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from ci import programs
from stillframe import Profile, Profiler
from stillframe.sampler.model.data import Timed
from tests.harness import interpreter, made_profile, require, sampled, wait_until


@pytest.fixture
def recorded(start):
    target = start(interpreter("3.12"), "phases.py")
    with Profiler(target.pid, rate=500, mode="wall") as profiler:
        recording = profiler.start_recording()
        wait_until(lambda: sampled(recording.profile()) > 150)
        profiler.add_marker("deploy", {"version": "1.2", "type": 3}, start=recording.start_time)
        profile = recording.profile()
    target.kill()  # or it would spin while the viewer works
    return profile


def test_speedscope_validates_and_opens_it(browser, recorded, tmp_path):
    release = require(programs.viewers(), "speedscope") / "speedscope/dist/release"
    recorded.write(path := tmp_path / "p.speedscope.json", root_labels=["phase"])
    jsonschema.validate(json.loads(path.read_text()), json.loads((release / "file-format-schema.json").read_text()))
    page = browser.new_page()
    page.goto((release / "index.html").as_uri())
    page.locator("#file").set_input_files(path)
    page.get_by_text("Sandwich").click()
    share = round(100 * recorded.filter(phase="start").total / recorded.total)
    for function in "spin", "phase=start":
        expect(page.locator("tr", has_text=function)).to_contain_text(f"({share}%)")


def test_firefox_profiler_reads_threads_times_markers_and_labels(recorded, spawn, tmp_path):
    program = require(programs.viewers(), "Firefox Profiler") / ".bin/profiler-cli"
    recorded.write(path := tmp_path / "p.gecko.json")
    with tempfile.TemporaryDirectory() as sessions:  # short, for a socket's name
        command, environment = [programs.node(), program], {**os.environ, "PROFILER_CLI_SESSION_DIR": sessions}

        def ask(*words, check=True):
            words = [*command, *words, "--session", "test"]
            return subprocess.run(words, env=environment, text=True, stdout=subprocess.PIPE, check=check).stdout

        # Its `load` command would give the daemon only half a second to start.
        spawn(*command, "--daemon", path, "--session", "test", env=environment)
        # A client that comes too early takes the session for a stale one, and deletes its socket.
        wait_until(lambda: os.path.exists(f"{sessions}/current.txt"), "the daemon to start")
        info = "profile", "info", "--all", "--json"
        said = wait_until(lambda: "spinner" in (text := ask(*info, check=False)) and text, "the profile to load", 60)
        (process,) = json.loads(said)["processes"]
        threads = {each["name"]: each["threadHandle"] for each in process["threads"]}
        functions = json.loads(ask("thread", "functions", "--json", "--thread", threads["spinner"]))["functions"]
        markers, labels = (ask("thread", "markers", "--list", "--thread", threads[x]) for x in ("Markers", "spinner"))
        fields = [ask("marker", "info", re.search(r"m-\d+", each)[0]) for each in (markers, labels)]
    assert threads.keys() - {"Unsampled"} == {"MainThread", "spinner", "parked", "Markers"}
    assert {each["name"]: each["selfSamples"] for each in functions}["spin"] == sampled(recorded.filter(phase="start"))
    assert "deploy" in markers and "version: 1.2" in fields[0] and "phase: start" in fields[1]
    written = json.loads(path.read_text())
    assert any("libpython" in each["name"] and each["codeId"] for each in written["libs"])
    times = [row[1] for thread in written["threads"] for row in thread["samples"]["data"]]
    assert 0 <= min(times) < max(times) < recorded.duration / 1e6 + 50


def test_a_thread_for_each_request_does_not_make_a_track_for_each():
    data = (profile := made_profile([]))._data
    for at, thread in enumerate([7] * 100 + [*range(100, 400)]):
        data.add_timed(Timed(at, thread, data.call(0, "f", "f.py", 1, 1), 0, (1, 10)))
    tracks = json.loads(profile.text("gecko"))["threads"]
    assert {each["name"]: len(each["samples"]["data"]) for each in tracks} == {"Other threads": 300, "Thread 7": 100}


names = st.text(st.characters(), max_size=4).map("f{}".format)
stacks = st.lists(st.tuples(names, st.sampled_from(["", "a.py", "b c.py"]), st.integers(0, 3)), max_size=5)
samples = st.tuples(
    stacks, st.integers(1, 5), st.integers(1, 10**12), st.dictionaries(names, names, max_size=2), st.booleans()
)


@given(st.lists(samples, min_size=1, max_size=12), st.booleans())
def test_totals_agree_across_all_formats(tmp_path_factory, drawn, rooted):
    data = (profile := made_profile([]))._data
    for stack, count, cpu, labels, is_timed in drawn:
        profile.add(stack, (count, cpu), labels)
        if is_timed:
            number = 0
            for frame in reversed(stack):
                number = data.call(number, *frame, 0)
            data.timeline.append(Timed(time.monotonic_ns(), 1, number, data.label_set(labels.items()), (count, cpu)))
    count, cpu = (sum(each[at] for each in drawn) for at in (1, 2))
    roots = sorted({key for each in drawn for key in each[3]}) * rooted

    def reloaded(name):
        profile.write(path := tmp_path_factory.getbasetemp() / name, root_labels=roots)
        return Profile.load(path)

    def by_labels(of):
        sums = Counter()
        for each in of.samples():
            sums[
                frozenset(f"{key}={value}".encode(errors="backslashreplace") for key, value in each.labels.items())
            ] += each.values[1]
        return sums

    assert by_labels(reloaded("p.pb.gz")) == by_labels(profile) and profile.total == cpu
    assert reloaded("p.folded").total == count
    assert sum(json.loads(profile.text("speedscope", root_labels=roots))["profiles"][0]["weights"]) == cpu
    rows = [row for each in json.loads(profile.text(root_labels=roots))["threads"] for row in each["samples"]["data"]]
    assert (len(rows), sum(row[3] for row in rows)) == (count, cpu)
    page = re.search(r'application/json">(.*?)</script>', profile.text("html", root_labels=roots))[1]
    assert sum(json.loads(page)["weights"]) == cpu


def test_a_parked_threads_ticks_fill_their_time_when_the_rate_has_changed():
    data = (profile := Profile([("samples", "count"), ("wall", "nanoseconds")]))._data
    data.period = 10**6
    data.add_timed(Timed(0, 1, data.call(0, "wait", "a.py", 1, 1), 0, (5, 250 * 10**6)))
    (thread,) = json.loads(profile.text("gecko"))["threads"]
    assert [row[1] for row in thread["samples"]["data"]] == [0, 50, 100, 150, 200]
    page = re.search(r'application/json">(.*?)</script>', profile.text("html"))[1]
    assert json.loads(page)["timeline"]["lengths"] == [200_000]
