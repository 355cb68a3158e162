"""A request to the agent gets what it asks for, or the reason why not."""

import time
from datetime import datetime, timedelta, timezone

from stillframe import Profile
from stillframe.sampler.sinks.archive import Archive
from stillframe.sampler.sinks.store.directory import Store
from tests.harness import Recorded, interpreter, made_profile, stored, unique, wait_until


def keep(directory, profile, kind, ago):
    profile._data.start_time, profile._data.duration = time.time_ns() - ago * 10**9, 10**9
    Archive(Store(directory, 3600, 1 << 30), [], print, str).keep(profile._data, kind)


def test_a_recent_range_has_what_an_earlier_run_stored(agent, tmp_path):
    running = agent("--match", unique(), "--listen", 0, "--flight", "1h")
    keep(running.store, made_profile([("before_the_restart", 7)]), "cpu", ago=20)
    assert Recorded(running.get("/?since=30m&format=pprof")).count("before_the_restart") == 7
    with_offset = (datetime.now(timezone(timedelta(hours=2))) - timedelta(minutes=30)).isoformat()
    assert Recorded(running.get(f"/?Since={with_offset}&format=%20PPROF")).count("before_the_restart") == 7


def test_a_recent_range_has_what_a_full_buffer_has_let_go(agent, target):
    flags = "--period", 0.1, "--flight", "1h", "--buffer", "64KiB", "--rate", 2000, "--budget", "100%"
    running = agent("--pid", target.pid, "--listen", 0, *flags)

    def more_than_the_buffer():
        time.sleep(0.05)
        count = sum(each.count("spin") for each in stored(running.store))
        return count > Recorded(running.get("/flight")).count("spin") * 1.5 and count

    count = wait_until(more_than_the_buffer)
    assert Recorded(running.get("/?since=30m&format=pprof")).count("spin") >= count


def test_a_worker_that_has_exited_keeps_its_samples_and_cannot_be_read_again(agent, start):
    worker = start(interpreter("3.12"), "busy.py", mark := unique())
    running = agent("--match", mark, "--listen", 0, "--period", 0.1)
    wait_until(lambda: any(each.count("spin") for each in stored(running.store)))
    worker.kill()
    wait_until(lambda: not running.metric("targets"))
    for path in "/flight?", "/?", "/?since=50s&", "/?since=1h&":
        found = Recorded(running.get(f"{path}format=pprof&pid={worker.pid}"))
        assert found.time_by("pid", "spin").keys() == {str(worker.pid)}
        assert b"Process 1 has no samples" in running.get(f"{path}pid=1", 404)
    for path in "/dump", "/debug/pprof/profile", "/debug/pprof/heap":
        assert b"not among the agent's targets" in running.get(f"{path}?pid={worker.pid}", 404)


def test_type_chooses_among_the_stores_kinds_and_a_wrong_query_is_refused_with_its_cause(agent):
    running = agent("--match", unique(), "--listen", 0)
    assert b"no profiles of type 'heap'. Give one of cpu" in running.get("/?type=heap", 400)
    for ago, size in (20, 100), (10, 300):
        heap = Profile([("alloc_space", "bytes"), ("inuse_space", "bytes")])
        heap.add([("grow", "app.py", 1)], (size, size))
        keep(running.store, heap, "heap", ago)
    for query in "type=Heap", "type=heap&since=10m":
        assert Recorded(running.get(f"/?format=pprof&{query}")).sum("inuse_space") == 300
    assert running.get("/?type=alloc_space&format=folded").split()[-1] == b"400"
    for path, cause in {
        "/?from=10m": "/ has no parameter 'from'. It takes since, until, type",
        "/flight?since=10s": "since is for /",
        "/debug/pprof/heap?seconds=5": "has no parameter 'seconds'",
        "/metrics?name=x": "It takes none",
        "/?since=10m&until=1h": "ends before it begins",
        "/?since=2100-01-01": "not in the past",
        "/?since=": "since is blank",
        "/?since": "since is blank",
        "/?pid=1&PID=2": "pid is given twice",
        "/?pid=1,2": "not a process id",
        "/?type=heap&format=gecko": "Ask for pprof or html",
        "/dump?format=html": "Give one of json, text",
        "/dump?tasks=maybe": "tasks cannot be 'maybe'",
    }.items():
        assert cause in running.get(path, 400).decode()
