"""What `heap --holders` costs on large heaps, and how often its stated error covers the truth."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean

from ci import programs
from ci.bench.profilers import STILLFRAME
from ci.bench.tables import print_table
from stillframe import Profile
from stillframe.attach.cpython.runtime import find_runtime
from stillframe.attach.holders.search import Effort
from stillframe.attach.process.procfs import Process
from stillframe.sampler.api.holders import of_process
from stillframe.sampler.model.comparison.holders import HolderComparison
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.holders import grouped_holders
from stillframe.sampler.model.units import amount

HEAPS = Path(__file__).with_name("holders_heaps.py")
WEIGHED = Path(__file__).parents[2] / "tests/targets/holders/large.py"
COSTS = [("orders", 2), *((shape, 20) for shape in ("orders", "outlier", "documents", "numbers", "scattered"))]
COSTS += [("histories", 20), ("chain", 20), ("syntax", 22)]
ERRORS = "varied", "circular", "paired", "indirect"


@contextmanager
def _running(*words: object) -> Iterator[tuple[subprocess.Popen[str], str]]:
    command = [str(each) for each in (programs.python("3.12"), *words)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as target:
        try:
            yield target, target.stdout.readline()
        finally:
            target.kill()


def _cost(shape: str, millions: int, rounds: int) -> tuple[str, ...]:
    runs = []
    with _running(HEAPS, shape, millions) as (target, _), tempfile.TemporaryDirectory() as scratch:
        for _ in range(rounds):
            start, command = time.monotonic(), [STILLFRAME, "heap", "--holders", "-p", str(target.pid), "-o", "p.pb.gz"]
            _, status, usage = os.wait4(subprocess.Popen(command, cwd=scratch, stderr=subprocess.DEVNULL).pid, 0)
            assert not status
            runs.append((time.monotonic() - start, usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss))
        facts = Profile.load(f"{scratch}/p.pb.gz").facts
    (wall, cpu, memory), reach = sorted(runs)[len(runs) // 2], facts.reach
    sizes = (amount(each, "bytes") for each in (facts.resident, reach.reached, reach.error))
    return (
        shape,
        f"{reach.objects / 1e6:.0f} million",
        *sizes,
        f"{wall:.1f} s",
        f"{cpu:.1f} s",
        f"{memory / 1e6:.0f} MB",
    )


def _sample(pid: int) -> ProfileData:
    """The heap is sampled as a larger one would be."""
    return of_process(find_runtime(Process(pid)), {}, Effort(cheap=0))


def _errors(case: str, runs: int) -> tuple[str, ...]:
    """Each run has other addresses, and so another sample."""
    found = []
    for _ in range(runs):
        with _running(WEIGHED, case, 100_000) as (target, said):
            profile, truth = _sample(target.pid), json.loads(said)["size"]
        held = grouped_holders(profile, [])[()][0].total
        found.append((held.amount / truth - 1, held.error / truth))
    within = sum(abs(off) <= error for off, error in found)
    offs = [off for off, _ in found]
    stated = mean(error for _, error in found)
    return case, f"{mean(offs):+.2%}", f"{max(map(abs, offs)):.1%}", f"{stated:.1%}", f"{within} of {runs}"


def _growth(added: int, runs: int) -> tuple[str, ...]:
    found = []
    for _ in range(runs):
        with _running(WEIGHED, "varied", 100_000) as (target, _):
            before = _sample(target.pid)
            print(added, file=target.stdin, flush=True)
            truth = json.loads(target.stdout.readline())["size"]
            holder = HolderComparison(before, _sample(target.pid), [], 1).all_holders[0]
        named = holder.path[-1].text == "HEAP" and not holder.total.is_noise
        # The truth is of the new entries. It has the size of their own list, not the room that HEAP has gained.
        entries = sum(change.growth for path, change in holder.parts if path)
        found.append((named, abs(entries - (truth - 8 * added)) <= holder.total.noise, holder.total.noise / truth))
    named, within, noise = zip(*found, strict=True)
    return f"{added / 100_000:.1%}", f"{sum(named)} of {runs}", f"{mean(noise):.0%}", f"{sum(within)} of {runs}"


def report(rounds: int, seconds: int) -> None:
    head = "heap", "objects", "resident", "reached", "error", "time", "CPU time", "our memory"
    print_table("Holders of large heaps", head, [_cost(*each, rounds) for each in COSTS])
    head = "heap", "mean deviation", "largest", "stated error", "within it"
    print_table("Estimates against the true size", head, [_errors(each, 10 * rounds) for each in ERRORS])
    head = "entries added", "named first, beyond noise", "noise, of the growth", "growth within it"
    print_table("Differences", head, [_growth(each, 10 * rounds) for each in (500, 5000, 100_000)])


if __name__ == "__main__":
    report(3, 0)
