"""Reading a day, and ten, of what the agent stores for one busy core with a new trace in every sample."""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ci import programs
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
_RECORDED, _DISTINCT = 4, 24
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


def _with_new_traces(recording: ProfileData, chosen: random.Random) -> ProfileData:
    copier = Copier(recording, minute := recording.without_samples())
    minute.start_time, minute.duration = 0, MINUTE * 10**6  # the file's name has its time
    for sample in recording.timeline:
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
