"""One profiler on one workload."""

import json
import math
import os
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from ci import programs
from ci.bench.processes import cpu_seconds, family, megabytes
from ci.bench.profilers import Job, Profiler, samples_in
from stillframe import ProfileError

WORKLOAD = Path(__file__).with_name("workload.py")
_SETTLE = 1.0  # seconds in which a profiler starts, and is not yet watched
_Seen = TypeVar("_Seen")


class Workload(NamedTuple):
    rate: int
    depth: int = 30
    parked: int = 0
    busy: int = 1
    mode: str = "cpu"


class Cost(NamedTuple):
    cpu: float  # percent of a core while it samples, helpers included
    whole: float  # the same, from its start to its exit
    memory: float  # the sum of its processes' peaks, in MB
    rate: float


class Result(NamedTuple):
    cost: Cost
    lost: float  # percent of the target's time, less what it loses with no profiler
    hold: float  # the median of the gaps that the profiler added, in microseconds
    long_hold: float  # their 99th percentile


def run(profiler: Profiler, job: Job, function: str, watch: Callable[[float], _Seen]) -> tuple[Cost, _Seen] | None:
    """`watch` is given the seconds for which it may look at the target. None if the profiler fails on it."""
    with tempfile.TemporaryDirectory() as scratch, open(f"{scratch}/log", "w") as log:
        job = job._replace(output=Path(scratch, "p"))
        words, started = [str(word) for word in profiler.command(job)], time.monotonic()
        process = subprocess.Popen(words, stdout=log, stderr=log)
        time.sleep(_SETTLE)
        if process.poll() is not None:
            return None
        pids = family(process.pid)
        used, since = cpu_seconds(pids), time.monotonic()
        seen = watch(job.seconds - 1.5 * _SETTLE)
        cpu, peaks = (cpu_seconds(pids) - used) / (time.monotonic() - since), Counter[int]()
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peaks |= Counter({pid: megabytes(pid, "VmHWM") for pid in pids})
            time.sleep(0.004)
        elapsed, process.returncode = time.monotonic() - started, ended[1]
        try:
            samples = samples_in(function, job, Path(log.name).read_text())
        except (ProfileError, StopIteration, subprocess.CalledProcessError):
            return None
    whole = (ended[2].ru_utime + ended[2].ru_stime) / elapsed
    return Cost(100 * cpu, 100 * whole, peaks.total(), samples / job.seconds), seen


def measure(profiler: Profiler, workload: Workload, seconds: int) -> Result | None:
    command = [programs.python(profiler.python), WORKLOAD, workload.depth, workload.parked, workload.busy]
    with subprocess.Popen([*map(str, command)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as target:

        def look() -> tuple[float, dict[str, int]]:
            print(file=target.stdin, flush=True)
            return json.loads(target.stdout.readline())

        def gaps_in(window: float) -> Counter[int]:
            """For each second, by size."""
            start, _ = look()
            time.sleep(window)
            end, gaps = look()
            return Counter({int(size): count / (end - start) for size, count in gaps.items()})

        try:
            target.stdout.readline()
            baseline = gaps_in(1)
            found = run(profiler, Job(target.pid, workload.rate, seconds, workload.mode, Path()), "spin", gaps_in)
        finally:
            target.kill()
    if not found:
        return None
    cost, gaps = found
    lost = sum(size * (gaps[size] - baseline[size]) for size in gaps | baseline) / 1e4
    added = _binned(gaps) - _binned(baseline)
    holds = [_percentile(added, share) if added.total() > cost.rate / workload.busy / 2 else 0 for share in (0.5, 0.99)]
    return Result(cost._replace(rate=cost.rate / workload.busy), lost, *holds)


def _binned(gaps: Counter[int]) -> Counter[int]:
    """In steps of 5%, so that those of two runs can be subtracted."""
    bins: Counter[int] = Counter()
    for size, count in gaps.items():
        bins[round(1.05 ** round(math.log(size, 1.05)))] += count
    return bins


def _percentile(counts: Counter[int], share: float) -> int:
    rank = share * counts.total()
    return next(size for size in sorted(counts) if (rank := rank - counts[size]) <= 0)
