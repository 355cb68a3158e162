"""`heap --holders`, and `report` and `diff` on what it writes."""

import gzip
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from ci import programs
from ci.libraries import Release
from stillframe import Core, Profile, find_holders
from tests.attach.labels.serving import load
from tests.cores import aborted, dumping, gcore
from tests.harness import (
    TARGETS,
    Recorded,
    everyday,
    free_port,
    get,
    interpreter,
    report,
    require,
    status_of,
    stillframe,
    wait_until,
    wait_until_parked,
)

CACHE = ["__main__", "CACHE"]


def snapshot(pid, path, *flags):
    return stillframe("heap", "--holders", "--pid", pid, "-o", path, *flags).stderr


def first_row(text):
    return text.partition("  holder\n")[2].splitlines()[0]


def changes(before, after, *flags):
    return json.loads(stillframe("diff", before, after, "--json", *flags).stdout)


@pytest.mark.parametrize("name", [*programs.TARGETS, "musl"])
def test_a_cache_has_its_true_size_and_the_diff_names_it_first(start, tmp_path, name):
    target = start(interpreter(name), "holders/cache.py", 20_000, 3000)
    find_holders(target.pid).write(tmp_path / "before.pb.gz")
    size = target.ask()["size"]
    assert first_row(snapshot(target.pid, tmp_path / "after.pb.gz")).endswith("  __main__ → CACHE")
    after = Recorded(tmp_path / "after.pb.gz")
    assert after.types == [("held_objects", "count"), ("held_space", "bytes")]
    assert after.sum("held_space", "CACHE") == size
    (group,) = changes(tmp_path / "before.pb.gz", tmp_path / "after.pb.gz")["groups"]
    grown = group["holders"][0]
    assert (grown["path"], grown["before"], grown["after"], grown["noise"]) == (CACHE, target.said["size"], size, False)
    assert group["functions"][0]["function"] == "CACHE"


def test_with_no_probe_heap_says_that_it_shows_holders_and_how_much_it_reached(start, tmp_path):
    target = start(interpreter("3.12"), "holders/cache.py", 50_000)
    done = stillframe("heap", "--pid", target.pid, cwd=tmp_path)
    assert "has no heap probe" in done.stderr
    facts = Profile.load(tmp_path / done.stdout.strip()).facts
    assert facts.resident == pytest.approx(1024 * int(status_of(target.pid)["VmRSS"].split()[0]), rel=0.02)
    assert facts.peak_resident >= facts.resident > facts.reach.reached > target.said["size"]
    for text in done.stderr, stillframe("report", done.stdout.strip(), cwd=tmp_path).stdout:
        assert f"{facts.reach.reached / facts.resident:.0%} of the resident size" in text
        assert "  unexplained: " in text
    assert 0 < facts.resident - facts.reach.reached - facts.reach.padding - facts.reach.mapped < 10 << 20


def test_no_output_has_a_key_or_a_value(start, tmp_path):
    target = start(interpreter("3.12"), "holders/cache.py", 20_000)
    names = "p.pb.gz", "p.html", "p.folded", "p.speedscope.json"
    said = snapshot(target.pid, *[word for name in names for word in ("-o", tmp_path / name)][1:])
    texts = [said, gzip.decompress((tmp_path / names[0]).read_bytes()).decode("latin-1")]
    texts += ((tmp_path / name).read_text() for name in names[1:])
    assert all("CACHE" in each and "secret" not in each for each in texts)


def test_an_idle_process_passes_any_threshold_and_a_leak_fails_by_name(start, tmp_path):
    target = start(interpreter("3.12"), "holders/cache.py", 20_000, 2000)
    for name in "abc":
        wait_until_parked(target.pid)
        find_holders(target.pid).write(tmp_path / f"{name}.pb.gz")
        if name == "b":
            target.ask()
    idle = stillframe("diff", "a.pb.gz", "b.pb.gz", "--threshold", "0.1%", cwd=tmp_path)
    assert "No holder has changed." in idle.stdout
    grown = stillframe("diff", "b.pb.gz", "c.pb.gz", "--threshold", "5%", "-o", "d.html", cwd=tmp_path, status=1)
    assert re.fullmatch(r" +\+2\.\d+ MiB .*  __main__ → CACHE", first_row(grown.stdout))
    assert "error: __main__ → CACHE grew by" in grown.stderr and "CACHE" in (tmp_path / "d.html").read_text()
    counted = changes(tmp_path / "b.pb.gz", tmp_path / "c.pb.gz", "--type", "held_objects")["groups"][0]["holders"][0]
    assert (counted["path"], counted["after"] - counted["before"]) == (CACHE, 4000)


def test_forks_are_included_under_their_pids_unless_that_is_turned_off(start, tmp_path):
    target = start(interpreter("3.12"), "holders/cache.py", 1000, env={**os.environ, "FORKS": "2"})
    pids = {str(each["pid"]) for each in (target.said, target.hear(), target.hear())}
    assert "in 3 processes" in snapshot(target.pid, tmp_path / "all.pb.gz")
    groups = report(tmp_path / "all.pb.gz", "--by", "pid")["groups"]
    entries = {
        each["label"]: each["holders"][0]["objects"] // 2 for each in groups if each["holders"][0]["path"] == CACHE
    }
    assert entries == dict.fromkeys(pids, 3000) | {str(target.pid): 1000}
    assert f"pid={target.pid}: " in stillframe("report", tmp_path / "all.pb.gz", "--by", "pid").stdout
    assert find_holders(target.pid, subprocesses=False).facts.reach.processes == 1


@pytest.mark.parametrize(
    ("name", "maker"), [("3.9", "kernel"), ("3.13", "gcore"), everyday("3.14t", "gcore", when=False)]
)
def test_a_core_has_the_holders_that_its_process_had(start, tmp_path, name, maker):
    target = start(interpreter(name), "holders/cache.py", 5000, **dumping(tmp_path / "core"))
    wait_until_parked(target.pid)
    live = find_holders(target.pid)
    core = aborted(target, tmp_path / "core") if maker == "kernel" else gcore(target.pid, tmp_path)
    said = stillframe("heap", "--core", core, "-o", tmp_path / "p.pb.gz").stderr
    assert "of the core's anonymous memory" in said and "unknown" not in said
    assert Recorded(tmp_path / "p.pb.gz").sum("held_space", "CACHE") == target.said["size"]
    assert find_holders(Core(core)).total == pytest.approx(live.total, rel=0.001)
    os.truncate(core, 100_000)
    assert "is cut off" in stillframe("heap", "--core", core, cwd=tmp_path, status=1).stderr


def test_what_is_not_python_is_refused_with_the_remedy(spawn, tmp_path):
    for pid, text in (spawn("sleep", "1000").pid, "is not a Python process"), (2**22 + 1, "no such process"):
        assert text in stillframe("heap", "--holders", "--pid", pid, cwd=tmp_path, status=1).stderr
    assert not [*tmp_path.iterdir()]


def packages_for(framework, name):
    """Django and uvicorn are plain Python, so one install serves several interpreters."""
    if framework == "fastapi" or name == "3.11":
        python = programs.frameworks()
    else:
        python = Release("django", *(("3.2", "3.9") if name in ("3.9", "3.10") else ("6.1", "3.14"))).interpreter()
    return next(Path(require(python, f"an install of {framework}")).parents[1].glob("lib/*/site-packages"))


LEAKS = {
    "class": ["leaks", "Session", "history"],
    "closure": ["leaks", "count", "[closure]", "seen"],
    "handlers": ["logging", "Logger", "manager", "loggerDict", "[values]", "Logger", "handlers"],
    "tasks": ["leaks", "TASKS"],
}


@pytest.mark.parametrize(
    ("framework", "name"),
    [("fastapi", "3.12"), *(everyday("django", each, when=each == "3.9") for each in programs.SERIES)],
)
def test_each_leak_of_a_server_under_load_is_named_first_with_its_size(spawn, tmp_path, framework, name):
    port, variables = free_port(), {**os.environ, "PYTHONPATH": str(packages_for(framework, name))}
    plain = "--loop", "asyncio", "--http", "h11", "--ws", "none", "--lifespan", "off", "--log-level", "warning"
    command = interpreter(name), "-B", "-m", "uvicorn", f"{framework}_app:app", "--port", port, *plain
    server = spawn(*command, cwd=TARGETS / "holders", env=variables, stdout=subprocess.DEVNULL)
    wait_until(lambda: server.poll() is not None or get(port, "/items/0"), "the server to start")
    with load(port, ["/items/{}"]):
        find_holders(server.pid).write(before := tmp_path / "start.pb.gz")
        for way, path in LEAKS.items():
            get(port, f"/choose/{way}/50")
            wait_until(lambda: get(port, "/items/0") == b"0")
            find_holders(server.pid).write(after := tmp_path / f"{way}.pb.gz")
            grown = changes(before, after)["groups"][0]["holders"][0]
            assert (grown["path"], grown["noise"]) == (path, False)
            assert 50 * 100_000 <= grown["after"] - grown["before"] <= 1.1 * 50 * 100_000
            before = after
