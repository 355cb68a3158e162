"""Reading days of what the agent stores for one busy core with a new trace in every sample, also in its console."""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

from ci import programs
from ci.bench.processes import cpu_seconds, megabytes, running
from ci.bench.profilers import STILLFRAME
from ci.bench.tables import print_table
from stillframe import Profiler
from stillframe.sampler.formats.pprof import write as pprof
from stillframe.sampler.formats.pprof import write_digest as digest
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.transform import Copier
from stillframe.sampler.sinks.store.names import Name

SITE = Path(__file__).with_name("admin_site.py")
MINUTE, DAY, SAMPLES = 60_000, 1440, 6000
_RECORDED, _DISTINCT, _CHART_REQUESTS = 4, 24, 8
# A child of our own would start with our peak, so a small process stands between.
_PEAK = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)"


def _recordings() -> list[ProfileData]:
    """Each has as many samples of Django's admin as a minute has at the default rate."""
    with subprocess.Popen([str(programs.frameworks()), SITE], stdout=subprocess.PIPE) as site:
        try:
            site.stdout.readline()
            with Profiler(site.pid, rate=1000) as profiler, profiler.start_recording() as recording:
                return [time.sleep(SAMPLES / 1000) or recording.cut()._data for _ in range(_RECORDED)]
        finally:
            site.kill()


def _with_new_traces(recording: ProfileData, chosen: random.Random, samples: int | None = None) -> ProfileData:
    copier = Copier(recording, minute := recording.without_samples())
    minute.start_time, minute.duration = 0, MINUTE * 10**6  # the file's name has its time
    for sample in recording.timeline[:samples]:
        ids = {"trace_id": chosen.randbytes(16).hex(), "span_id": chosen.randbytes(8).hex()}
        labels = recording.labels_of(sample.label_set) | ids | {"pid": "7", "service": "site", "host": "web-1"}
        minute.add(copier.stack(sample.stack), minute.label_set(labels.items()), sample.values)
    return minute


def _fill(store: Path, files: list[bytes], days: int) -> None:
    """The first file stands once, in the middle of the last day. The others are linked over and over."""
    store.mkdir()
    for number, data in enumerate(files):
        (store / f"{number}").write_bytes(data)
    now = time.time_ns() // 10**6
    for ago in range(1, days * DAY + 1):
        source = 0 if ago == DAY // 2 else 1 + ago % (len(files) - 1)
        os.link(store / f"{source}", store / str(Name(now - ago * MINUTE, MINUTE, "cpu", "00000000", ago)))


def _cost(*words: object) -> str:
    began = time.monotonic()
    command = [sys.executable, "-c", _PEAK, STILLFRAME, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not done.stderr, done.stderr
    return f"{time.monotonic() - began:.1f} s, {int(done.stdout.split()[-1]) * 1024 / 1e6:.0f} MB"


def report(rounds: int, seconds: int) -> None:
    chosen, recordings = random.Random(1), _recordings()
    minutes = [_with_new_traces(recordings[number % _RECORDED], chosen) for number in range(_DISTINCT)]
    trace, rows = minutes[0].labels_of(1)["trace_id"], []
    with tempfile.TemporaryDirectory() as scratch:
        for title, encode, days in ("a day", digest, 1), ("ten days", digest, 10), ("a day, no digests", pprof, 1):
            _fill(store := Path(scratch, title), [*map(encode.encode, minutes)], days)
            commands = (
                ("report", store, "--by", "endpoint"),
                ("diff", store, "--since", f"{12 * days}h", "--by", "endpoint"),
                ("report", store, "--where", f"trace_id={trace}"),
            )
            size = sum(each.stat().st_size for each in store.glob("*.pb.gz"))
            rows.append((title, f"{size / 1e6:.0f}", *(_cost(*each) for each in commands)))
    print_table("Reading a store", ("store", "size, MB", "report --by endpoint", "diff --since", "one trace"), rows)


def _console_costs(store: Path) -> Iterator[str]:
    """The agent has no target, so all of its CPU time is the console's."""
    flags = "--match", os.urandom(8).hex(), "--store", store, "--max-age", "30d", "--listen", 0
    with running(STILLFRAME, "agent", *flags, stderr=subprocess.PIPE, text=True) as agent:
        url = next(found[0] for line in agent.stderr if (found := re.search(r"http://\S+", line)))

        def get(path: str) -> bytes:
            with urlopen(Request(url + path, headers={"Accept": "text/html"})) as response:
                return response.read()

        def cost(path: str) -> str:
            used = cpu_seconds([agent.pid])
            get(path)
            return f"{cpu_seconds([agent.pid]) - used:.2f} s, {megabytes(agent.pid, 'VmHWM'):.0f} MB"

        def next_of(chart: dict[str, Any]) -> Any:
            time.sleep(chart["wait"])
            return json.loads(get("chart"))

        yield cost("")
        began, used, chart = time.monotonic(), cpu_seconds([agent.pid]), json.loads(get("chart"))
        while not all(chart["columns"][at] for at in chart["estimated"]):
            chart = next_of(chart)
        yield f"{cpu_seconds([agent.pid]) - used:.1f} s in {time.monotonic() - began:.0f} s"
        began, used, unread = time.monotonic(), cpu_seconds([agent.pid]), chart["unread"]
        for _ in range(_CHART_REQUESTS):
            chart = next_of(chart)
        factor = unread / (unread - chart["unread"])
        cpu, minutes = factor * (cpu_seconds([agent.pid]) - used), factor * (time.monotonic() - began) / 60
        yield f"{cpu:.0f} s in {minutes:.0f} min"
        yield from map(cost, ("?since=20m", "?since=30d"))


def report_console(rounds: int, seconds: int) -> None:
    """The week's minutes have a quarter of the samples, so that it fits the default --max-size."""
    chosen, recordings, rows = random.Random(1), _recordings(), []
    with tempfile.TemporaryDirectory() as scratch:
        for title, days, samples in ("a day", 1, SAMPLES), ("a week", 7, SAMPLES // 4):
            minutes = [_with_new_traces(each, chosen, samples) for each in recordings]
            _fill(store := Path(scratch, title), [*map(digest.encode, minutes)], days)
            size = sum(each.stat().st_size for each in store.glob("*.pb.gz"))
            rows.append((title, f"{size / 1e6:.0f}", *_console_costs(store)))
    heads = "opening /", "chart's shape", "its rest, extrapolated", "20 minutes", "whole range"
    print_table("The console: CPU time and peak memory", ("store", "size, MB", *heads), rows)
