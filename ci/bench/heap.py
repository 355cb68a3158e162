"""How much slower programs run under the heap probe, tracemalloc and memray, by their own clocks."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from ci import programs
from ci.bench.profilers import STILLFRAME
from ci.bench.tables import print_table

ALLOCATING = [Path(__file__).with_name("allocating.py")]
DATA_JOB = [Path(__file__).parents[2] / "tests/targets/data_job.py", 100_000]
Ways = dict[str, tuple[object, list[object]]]  # a plain interpreter, and the same under a profiler


def report(rounds: int, seconds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        ours = [STILLFRAME, "heap", "-o", f"{scratch}/p.pb.gz"]
        memray = ["-m", "memray", "run", "-qf", "-o", f"{scratch}/m", "--aggregate"]
        python, targets = programs.PEERS / "bin/python", ("3.9", "3.11", "3.13", "3.15", "debian", "3.14t")
        ways: Ways = {
            **{f"stillframe, {x}": (programs.python(x), [*ours, "--", programs.python(x)]) for x in targets},
            "stillframe --native, 3.13": (python, [*ours, "--native", "--", python]),
            "tracemalloc, 16 frames": (python, [python, "-X", "tracemalloc=16"]),
            "memray, `malloc` only": (python, [python, *memray]),
            "memray, Python's allocators too": (python, [python, *memray, "--trace-python-allocators"]),
        }
        compare("An allocation-heavy program", ALLOCATING, float, ways, rounds)
        python = programs.for_data()
        ways = {
            "stillframe": (python, [*ours, "--", python]),
            "stillframe --native": (python, [*ours, "--native", "--", python]),
            "memray, `malloc` only": (python, [python, *memray]),
        }
        compare("A job on pandas, Arrow and lxml", DATA_JOB, lambda said: json.loads(said)["time"], ways, 2 * rounds)


def compare(title: str, program: Sequence[object], time_in: Callable[[bytes], float], ways: Ways, rounds: int) -> None:
    def time_of(*words: object) -> float:
        return time_in(subprocess.run([*map(str, (*words, *program))], capture_output=True, check=True).stdout)

    times: dict[str, list[tuple[float, float]]] = {name: [] for name in ways}
    for round_ in range(4 * rounds):
        for name, (plain, profiled) in ways.items():
            if name.startswith("stillframe") or not round_ % 4:  # only small differences need many
                times[name].append((time_of(*profiled), time_of(plain)))
    # A shared machine slows whole runs by far more than the probe does, so the best times are compared.
    rows = ((name, f"{min(x for x, _ in each) / min(x for _, x in each):.2f}") for name, each in times.items())
    print_table(title, ("under", "times as slow"), rows)
