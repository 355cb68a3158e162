"""How far each profiler's shares are from those that the programs of tests/targets/shares.py measure themselves."""

import json
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from itertools import product
from pathlib import Path

from ci import programs, shares
from ci.bench.profilers import Job, Profiler, austin, cpython, profile_of, py_spy, stillframe
from ci.bench.tables import print_table
from stillframe import Profile, ProfileError

RATE = 500
_PROFILERS = [stillframe("3.13"), py_spy("3.13"), austin("3.13"), cpython()]
_WARM_UP = 0.5


def _error(case: str, profile: Profile, pid: int, truth: dict[str, float]) -> float:
    """Of the function that is furthest off, in points."""
    found, whole = Counter[str](), 0
    for sample in profile.samples():
        timed = truth.keys() & {frame.function.rpartition(".")[2] for frame in sample.stack}
        if sample.labels.get("pid", str(pid)) == str(pid) and (timed or case == "callbacks"):
            whole += sample.values[-1]
            found.update(dict.fromkeys(timed, sample.values[-1]))
    return 100 * max(abs(found[name] / (whole or 1) - share) for name, share in truth.items())


def _measure(profiler: Profiler, case: str, seconds: int) -> float | None:
    """None if the profiler writes no profile."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        shares.command_of(case, programs.python(profiler.python)) as command,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as target,
    ):

        def ask() -> dict[str, float]:
            print(file=target.stdin, flush=True)
            return json.loads(target.stdout.readline())

        target.stdout.readline()
        time.sleep(_WARM_UP)
        job, before = Job(target.pid, RATE, seconds, "cpu", Path(scratch, "p")), ask()
        subprocess.run([str(word) for word in profiler.command(job)], capture_output=True)
        truth = shares.true_shares(case, before, ask())
        try:
            return _error(case, profile_of(job), target.pid, truth)
        except (ProfileError, StopIteration, subprocess.CalledProcessError):
            return None


def report(rounds: int, seconds: int) -> None:
    errors: dict[tuple[str, str, str], list[float]] = {}
    for _, host in product(range(rounds), shares.HOSTS):
        with shares.host(host):
            for case, profiler in product(shares.CASES, _PROFILERS):
                error = _measure(profiler, case, seconds)
                errors.setdefault((case, profiler.name, host), []).extend([] if error is None else [error])

    def cell(case: str, name: str) -> str:
        found = (errors[case, name, host] for host in shares.HOSTS)
        return " / ".join(f"{statistics.median(each):.1f}" if each else "no samples" for each in found)

    names = [each.name for each in _PROFILERS]
    rows = ((case, *(cell(case, name) for name in names)) for case in shares.CASES)
    print_table(f"The largest error of a share, in points: {' / '.join(shares.HOSTS)}", ("case", *names), rows)
