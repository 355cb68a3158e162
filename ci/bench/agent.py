"""The agent on many workers, and whether it and `record` stay flat."""

import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psutil

from ci import programs
from ci.bench.processes import cpu_seconds, family, megabytes, running, strangers
from ci.bench.profilers import STILLFRAME
from ci.bench.tables import print_table, spread
from stillframe import Profile

WORKERS = Path(__file__).with_name("workers.py")
PERIODS, SHORT_PERIOD = 1000, 0.05
_REQUESTS = 10
_Targets = AbstractContextManager[tuple[str, int]]


@contextmanager
def _family(*command: object, **more: Any) -> Iterator["subprocess.Popen[Any]"]:
    with running(*command, start_new_session=True, **more) as master:
        try:
            yield master
        finally:
            os.killpg(master.pid, signal.SIGKILL)


@contextmanager
def _workers(count: int, life: float = 0) -> Iterator[tuple[str, int]]:
    """What their command lines match, and how many processes they are."""
    mark = os.urandom(8).hex()
    with _family(programs.python("3.13"), WORKERS, count, life, mark, stdout=subprocess.PIPE) as master:
        master.stdout.readline()
        yield mark, count + 1


@contextmanager
def _gunicorn() -> Iterator[tuple[str, int]]:
    mark, done = os.urandom(8).hex(), threading.Event()

    def visit() -> None:
        while not done.wait(1 / _REQUESTS):
            with closing(HTTPConnection(*listener.getsockname())) as connection:
                connection.request("GET", "/admin/login/", headers={"Host": "testserver"})
                assert connection.getresponse().status == 200

    with socket.create_server(("127.0.0.1", 0)) as listener:
        flags = "--workers=2", f"--bind=fd://{listener.fileno()}", f"--env=MARK={mark}", "--log-level=error"
        command = programs.for_benchmark("3.13"), "-B", "-m", "gunicorn", *flags, "admin_site:site()"
        with _family(*command, cwd=WORKERS.parent, pass_fds=[listener.fileno()]), ThreadPoolExecutor() as pool:
            visits = pool.submit(visit)
            try:
                yield mark, 3
            finally:
                done.set()
                visits.result()


@contextmanager
def _agent(targets: _Targets, period: float, *more: str) -> Iterator[tuple[list[int], Path]]:
    """Its processes once it has attached, and its store."""
    with targets as (mark, count), tempfile.TemporaryDirectory() as store:
        flags = "--match", mark, "--store", store, "--period", period, "--listen", 0, *more
        with running(STILLFRAME, "agent", *flags, stderr=subprocess.PIPE, text=True) as agent:
            attached = (line for line in agent.stderr if line.startswith("attached"))
            for _ in range(count):
                next(attached)
            yield family(agent.pid), Path(store)


def _cost(name: str, targets: _Targets, rounds: int, seconds: int) -> tuple[object, ...]:
    with _agent(targets, period=seconds) as (pids, store):
        time.sleep(8)  # it looks at a new process more often
        shares = []
        for _ in range(rounds):
            used = cpu_seconds(pids)
            time.sleep(seconds)
            shares.append(100 * (cpu_seconds(pids) - used) / seconds)
        rate = Profile.load(max(store.glob("*.pb.gz"))).facts.rate
        return name, spread(shares), f"{rate:.1f}", f"{sum(megabytes(pid, 'VmHWM') for pid in pids):.0f}"


def _costs(rounds: int, seconds: int) -> Iterator[tuple[object, ...]]:
    yield _cost(f"gunicorn and Django, two workers, {_REQUESTS} requests a second", _gunicorn(), rounds, seconds)
    yield _cost("100 mostly idle workers", _workers(100), rounds, seconds)
    with running("sh", "-c", "while :; do :; done"):
        yield _cost("the same beside a busy loop", _workers(100), rounds, seconds)
    with strangers(2000):
        yield _cost("the same beside 2,000 other processes", _workers(100), rounds, seconds)


def _soak() -> Iterator[tuple[object, ...]]:
    with _agent(_workers(8, 3), SHORT_PERIOD, "--budget=100%") as (pids, store):
        for periods in range(PERIODS // 4, PERIODS + 1, PERIODS // 4):
            while len(os.listdir(store)) < periods:
                time.sleep(0.5)
            yield (
                periods,
                f"{sum(megabytes(pid, 'VmRSS') for pid in pids):.1f}",
                sum(psutil.Process(pid).num_fds() for pid in pids),
            )


def report(rounds: int, seconds: int) -> None:
    print_table("One agent at 100 Hz", ("targets", "CPU, %", "rate, Hz", "memory, MB"), _costs(rounds, seconds))


def report_soak(rounds: int, seconds: int) -> None:
    print_table(
        "Short periods, with 8 workers that each live for 3 s", ("periods", "memory, MB", "descriptors"), _soak()
    )
