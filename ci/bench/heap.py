"""How much slower an allocation-heavy program runs under the heap probe, tracemalloc and memray."""

import subprocess
import tempfile
from pathlib import Path

from ci import programs
from ci.bench.profilers import STILLFRAME
from ci.bench.tables import print_table

PROGRAM = Path(__file__).with_name("allocating.py")


def report(rounds: int, seconds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        ours = [STILLFRAME, "heap", "-o", f"{scratch}/p.pb.gz", "--"]
        python, memray = (
            programs.PEERS / "bin/python",
            ["-m", "memray", "run", "-qf", "-o", f"{scratch}/m", "--aggregate"],
        )
        ways = {  # a plain interpreter, and the same under a profiler
            "stillframe, 3.13": (python, [*ours, python]),
            **{f"stillframe, {x}": (programs.python(x), [*ours, programs.python(x)]) for x in ("3.9", "3.11", "3.15")},
            "tracemalloc, 16 frames": (python, [python, "-X", "tracemalloc=16"]),
            "memray, `malloc` only": (python, [python, *memray]),
            "memray, Python's allocators too": (python, [python, *memray, "--trace-python-allocators"]),
        }

        def time_of(*words: object) -> float:
            return float(subprocess.run([*map(str, words), PROGRAM], capture_output=True, check=True).stdout)

        times: dict[str, list[tuple[float, float]]] = {name: [] for name in ways}
        for round_ in range(4 * rounds):
            for name, (plain, profiled) in ways.items():
                if name.startswith("stillframe") or not round_:  # only small differences need many
                    times[name].append((time_of(*profiled), time_of(plain)))
    # A shared machine slows whole runs by far more than the probe does, so the best times are compared.
    rows = ((name, f"{min(x for x, _ in each) / min(x for _, x in each):.2f}") for name, each in times.items())
    print_table("An allocation-heavy program", ("under", "times as slow"), rows)
