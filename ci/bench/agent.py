"""The agent on many workers, and whether it and `record` stay flat."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from ci import programs
from ci.bench.processes import cpu_seconds, family, megabytes
from ci.bench.profilers import STILLFRAME
from ci.bench.tables import print_table, spread
from stillframe import Profile

WORKERS = Path(__file__).with_name("workers.py")
PERIODS, SHORT_PERIOD = 1000, 0.05


@contextmanager
def _agent(count: int, life: float, period: float) -> Iterator[tuple[list[int], Path]]:
    """Its processes once it has settled, and its store."""
    mark = os.urandom(8).hex()
    command = [str(programs.python("3.13")), WORKERS, str(count), str(life), mark]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as master,
        tempfile.TemporaryDirectory() as store,
    ):
        master.stdout.readline()
        flags = "--match", mark, "--store", store, "--period", str(period), "--listen", "0", "--budget", "100%"
        with subprocess.Popen([str(STILLFRAME), "agent", *flags], stderr=subprocess.PIPE, text=True) as agent:
            try:
                attached = (line for line in agent.stderr if line.startswith("attached"))
                for _ in range(count + 1):
                    next(attached)
                time.sleep(8 * (not life))  # it looks at a new process more often
                yield family(agent.pid), Path(store)
            finally:
                agent.terminate()
                os.killpg(master.pid, signal.SIGKILL)
                agent.communicate()


def _cost(count: int, rounds: int, seconds: int) -> tuple[object, ...]:
    with _agent(count, 0, period=seconds) as (pids, store):
        shares = []
        for _ in range(rounds):
            used = cpu_seconds(pids)
            time.sleep(seconds)
            shares.append(100 * (cpu_seconds(pids) - used) / seconds)
        rate = Profile.load(max(store.glob("*.pb.gz"))).facts.rate
        return count, spread(shares), f"{rate:.1f}", f"{sum(megabytes(pid, 'VmHWM') for pid in pids):.0f}"


def _soak() -> Iterator[tuple[object, ...]]:
    with _agent(8, 3, SHORT_PERIOD) as (pids, store):
        for periods in range(PERIODS // 4, PERIODS + 1, PERIODS // 4):
            while len(os.listdir(store)) < periods:
                time.sleep(0.5)
            yield (
                periods,
                f"{sum(megabytes(pid, 'VmRSS') for pid in pids):.1f}",
                sum(psutil.Process(pid).num_fds() for pid in pids),
            )


def report(rounds: int, seconds: int) -> None:
    rows = (_cost(count, rounds, seconds) for count in (32, 100))
    print_table("One agent at 100 Hz, on mostly idle workers", ("workers", "CPU, %", "rate, Hz", "memory, MB"), rows)


def report_soak(rounds: int, seconds: int) -> None:
    print_table(
        "Short periods, with 8 workers that each live for 3 s", ("periods", "memory, MB", "descriptors"), _soak()
    )
