"""Runs stillframe and its peers on the same targets, interleaved. See docs/performance.md."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import psutil

from ci import programs
from ci.bench import labels, strings, views
from ci.bench.profilers import PROFILERS, Job, Profiler

WORKLOAD = Path(__file__).with_name("workload.py")
SETTLE = 1.0  # seconds in which a profiler starts, and the target's loss is not yet counted


class Case(NamedTuple):
    title: str
    rate: int
    parked: int


CASES = {
    "busy": Case("1,000 Hz, one busy thread", 1000, 0),
    "parked": Case("100 Hz, one busy thread and 200 parked", 100, 200),
}
OTHERS = {"labels": labels.report, "strings": strings.report, "views": views.report}


class Result(NamedTuple):
    cpu: float  # percent of a core, from start to exit, helpers included
    steady: float  # the same, while it samples: without starting and writing
    lost: float  # percent of the target's time, less what it loses with no profiler
    hold: float  # the median in microseconds, where the profiler reports it


def lost_share(target: subprocess.Popen[str], seconds: float) -> float:
    def look() -> list[int]:
        assert target.stdin and target.stdout
        print(file=target.stdin, flush=True)
        return [int(word) for word in target.stdout.readline().split()]

    start, lost_before = look()
    time.sleep(seconds)
    end, lost_after = look()
    return 100 * (lost_after - lost_before) / (end - start)


def cpu_seconds(pid: int) -> float:
    family = [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    return sum(time.clock_gettime(~each << 3 | 2) for each in family)  # as clock_getcpuclockid makes it


def measure(profiler: Profiler, python: str, case: Case, seconds: int) -> Result:
    command = [str(programs.python(python)), str(WORKLOAD), str(case.parked)]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as target,
        tempfile.TemporaryDirectory() as scratch,
        open(f"{scratch}/log", "w+") as log,
    ):
        try:
            assert target.stdout and target.stdout.readline()
            window = seconds - 2 * SETTLE
            baseline = lost_share(target, min(window, 2))
            words = [str(word) for word in profiler.command(Job(target.pid, case.rate, seconds, Path(scratch, "p")))]
            started = time.monotonic()
            process = subprocess.Popen(words, stdout=log, stderr=log)
            time.sleep(SETTLE)
            used, since = cpu_seconds(process.pid), time.monotonic()
            lost = lost_share(target, window) - baseline
            steady = 100 * (cpu_seconds(process.pid) - used) / (time.monotonic() - since)
            _, status, usage = os.wait4(process.pid, 0)
            elapsed, process.returncode = time.monotonic() - started, status
        finally:
            target.kill()
        said = Path(log.name).read_text()
    if elapsed < seconds - SETTLE:
        sys.exit(f"{profiler.name} ended early on {python}:\n{said}")
    hold = re.search(r"median (\d+) us", said)
    return Result(100 * (usage.ru_utime + usage.ru_stime) / elapsed, steady, lost, float(hold[1]) if hold else 0)


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="ci/benchmark", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--case", choices=[*CASES, *OTHERS], action="append")
    parser.add_argument("--only", default="", metavar="REGEX", help="of the profilers' names")
    arguments = parser.parse_args()
    runs = [(each, python) for each in PROFILERS if re.search(arguments.only, each.name) for python in each.targets]
    wanted = arguments.case or [*CASES, *OTHERS]
    for name in filter(OTHERS.__contains__, wanted):
        OTHERS[name](arguments.rounds, arguments.seconds)
    for case in (CASES[name] for name in wanted if name in CASES):
        results: defaultdict[tuple[str, str], list[Result]] = defaultdict(list)
        for _ in range(arguments.rounds):
            for profiler, python in runs:
                results[profiler.name, python].append(measure(profiler, python, case, arguments.seconds))
        print(f"\n{case.title}\n")
        print("| profiler | target | CPU, whole run, % | CPU, sampling, % | time lost, % | median hold, us |")
        print("|---|---|---|---|---|---|")
        for (name, python), rounds in results.items():
            cpu, steady, lost, holds = map(list, zip(*rounds, strict=True))
            hold = f"{statistics.median(holds):.0f}" * any(holds)
            print(f"| {name} | {python} | {spread(cpu)} | {spread(steady)} | {spread(lost)} | {hold} |", flush=True)


main()
