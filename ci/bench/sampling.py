"""One profiler on one target."""

import json
import os
import struct
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ci import programs
from ci.bench import gaps
from ci.bench.applications import Application
from ci.bench.gaps import Gaps, Loss
from ci.bench.processes import cpu_seconds, family, megabytes, running, strangers
from ci.bench.profilers import Job, Profiler, built, profile_of, samples_in
from stillframe import Profile, ProfileError
from stillframe.attach.cpython.stacks import NATIVE_GAP

WORKLOAD = Path(__file__).with_name("workload.py")
DEFAULT_RATE = 100
_SETTLE = 1.0  # seconds in which a profiler starts, and is not yet watched
_COUNTS = struct.Struct("3Q")  # see reads.c


class Workload(NamedTuple):
    rate: int
    depth: int = 30
    parked: int = 0
    busy: int = 1
    mode: str = "cpu"
    strangers: int = 0  # other processes on the machine


class Result(NamedTuple):
    cpu: float  # percent of a core while it samples, helpers included
    whole: float  # the same, from its start to its exit
    memory: float  # the sum of its processes' peaks, in MB
    rate: float
    reads: float  # these three are for each tick
    ranges: float
    kilobytes: float
    lost: float  # these three are a Loss
    hold: float
    long_hold: float
    dropped: float = 0  # percent of our samples
    right: float = 100  # percent of those whose labels can be judged
    complete: float | None = None  # percent of our stacks with no gap, if they have native frames


def _run(profiler: Profiler, job: Job, function: str, watch: Callable[[float], Gaps], baseline: Gaps) -> Result | None:
    """`watch` is given the seconds for which it may look at the target. None if the profiler fails on it."""
    log, counts = job.output.with_name("log"), job.output.with_name("counts")
    counts.write_bytes(bytes(_COUNTS.size))
    preload = {"LD_PRELOAD": str(built("reads", "-shared", "-fPIC", "-nostdlib")), "READ_COUNTS": str(counts)}
    words, started = [str(word) for word in profiler.command(job)], time.monotonic()
    with log.open("w") as file:
        process = subprocess.Popen(words, stdout=file, stderr=file, env=os.environ | preload)
    time.sleep(_SETTLE)
    if process.poll() is not None:
        return None
    pids = family(process.pid)

    def totals() -> tuple[float, ...]:
        return time.monotonic(), cpu_seconds(pids), *_COUNTS.unpack(counts.read_bytes())

    before, seen = totals(), watch(job.seconds - 1.3 * _SETTLE)
    window, cpu, reads, ranges, size = (later - earlier for earlier, later in zip(before, totals(), strict=True))
    peaks = Counter[int]()
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        peaks |= Counter({pid: megabytes(pid, "VmHWM") for pid in pids})
        time.sleep(0.004)
    elapsed, process.returncode = time.monotonic() - started, ended[1]
    try:
        rate = samples_in(function, job, log.read_text()) / job.seconds
    except (ProfileError, StopIteration, subprocess.CalledProcessError):
        return None
    whole, ticks = (ended[2].ru_utime + ended[2].ru_stime) / elapsed, window * min(rate, job.rate) or 1
    each = reads / ticks, ranges / ticks, size / 1000 / ticks
    loss = gaps.added(seen, baseline, min(rate, job.rate)) if rate else Loss(0, 0, 0)
    return Result(100 * cpu / window, 100 * whole, peaks.total(), rate, *each, *loss)


def on_workload(profiler: Profiler, workload: Workload, seconds: int) -> Result | None:
    """Its gaps are those that it sees in its own clock."""
    command = programs.python(profiler.python), WORKLOAD, workload.depth, workload.parked, workload.busy
    with (
        strangers(workload.strangers),
        running(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as target,
        tempfile.TemporaryDirectory() as scratch,
    ):

        def look() -> tuple[float, dict[str, int]]:
            print(file=target.stdin, flush=True)
            return json.loads(target.stdout.readline())

        def watch(window: float) -> Gaps:
            start, _ = look()
            time.sleep(window)
            end, seen = look()
            return Gaps({int(size): count / (end - start) for size, count in seen.items()})

        target.stdout.readline()
        job = Job(target.pid, workload.rate, seconds, workload.mode, Path(scratch, "p"))
        found = _run(profiler, job, "spin", watch, watch(1))
    return found and found._replace(rate=found.rate / workload.busy)


def baseline_of(application: Application, python: str, seconds: int) -> Gaps:
    with application.run(application.interpreter(python)) as pid:
        time.sleep(_SETTLE)
        return gaps.off_cpu(pid, seconds - 1.3 * _SETTLE)


def on_application(profiler: Profiler, application: Application, baseline: Gaps, seconds: int) -> Result | None:
    """Each profiler gets a new process, and so the same part of its work."""
    with application.run(application.interpreter(profiler.python)) as pid, tempfile.TemporaryDirectory() as scratch:
        job = Job(pid, DEFAULT_RATE, seconds, "cpu", Path(scratch, "p"))
        found = _run(profiler, job, "<module>", lambda window: gaps.off_cpu(pid, window), baseline)
        if not found or not profiler.is_ours:
            return found
        profile = profile_of(job)
    verdicts = Counter[bool | None]()
    for sample in profile.samples():
        verdicts[application.is_right(sample)] += sample.values[0]
    judged, dropped = verdicts[True] + verdicts[False], profile.facts.dropped
    right = 100 * verdicts[True] / judged if judged else 100
    complete = _complete_share(profile) if "--native" in profiler.name else None
    return found._replace(dropped=100 * dropped / (dropped + verdicts.total()), right=right, complete=complete)


def _complete_share(profile: Profile) -> float:
    counts = Counter[bool]()
    for sample in profile.samples():
        has_gap = any(frame.function == NATIVE_GAP.function for frame in sample.stack)
        counts[not has_gap] += sample.values[0]
    assert any(frame.native for sample in profile.samples() for frame in sample.stack), "it has no native frames"
    return 100 * counts[True] / counts.total()
