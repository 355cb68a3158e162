"""What automatic labels add to a tick, on FastAPI with OpenTelemetry under load."""

import re
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from http.client import HTTPConnection
from pathlib import Path

import psutil

from ci import programs
from ci.bench.profilers import Job, stillframe

RATE = 1000
VARIANTS = {"automatic labels": (), "--no-auto-labels": ("--no-auto-labels",)}


def _load(port: int, done: threading.Event) -> None:
    connection, number = HTTPConnection("127.0.0.1", port, timeout=10), 0
    while not done.is_set():
        number += 1
        connection.request("GET", f"/{'items' if number % 2 else 'orders'}/{number}")
        connection.getresponse().read()


def _measure(pid: int, flags: tuple[str, ...], seconds: int) -> tuple[float, float]:
    """Microseconds of CPU for each tick, in both our processes, once started; and the median hold."""
    with tempfile.TemporaryDirectory() as scratch:
        words = [str(word) for word in stillframe(*flags)(Job(pid, RATE, seconds, Path(scratch, "p")))]
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as recording:
            time.sleep(1)
            ours = [recording.pid, psutil.Process(recording.pid).children()[0].pid]

            def used() -> int:
                return sum(int(Path(f"/proc/{each}/schedstat").read_text().split()[0]) for each in ours)

            before = used()
            time.sleep(seconds - 2)
            cost = (used() - before) / 1000 / (RATE * (seconds - 2))
            hold = re.search(r"median (\d+) us", recording.communicate()[1])
    return cost, float(hold[1]) if hold else 0


def report(rounds: int, seconds: int) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    command = [str(programs.frameworks()), "-B", "-m", "uvicorn", "--fd", str(listener.fileno()), "--log-level=warning"]
    done = threading.Event()
    clients = [threading.Thread(target=_load, args=(listener.getsockname()[1], done)) for _ in range(2)]
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in VARIANTS}
    with subprocess.Popen(
        [*command, "application:app"], cwd=Path(__file__).parent, pass_fds=[listener.fileno()]
    ) as server:
        try:
            for client in clients:
                client.start()
            time.sleep(3)
            for _ in range(rounds):
                for name, flags in VARIANTS.items():
                    results[name].append(_measure(server.pid, flags, seconds))
        finally:
            done.set()
            for client in clients:
                client.join()
            server.terminate()
    print("\n1,000 Hz, FastAPI and OpenTelemetry under load\n\n| stillframe | CPU for a tick, us | median hold, us |")
    print("|---|---|---|")
    for name, measured in results.items():
        costs, holds = zip(*measured, strict=True)
        cost = f"{statistics.median(costs):.0f} ({min(costs):.0f} to {max(costs):.0f})"
        print(f"| {name} | {cost} | {statistics.median(holds):.0f} |")
