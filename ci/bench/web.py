"""FastAPI with OpenTelemetry under load: beside the peers, and what automatic labels add."""

import socket
import subprocess
import threading
import time
from http.client import HTTPConnection
from pathlib import Path

from ci import programs
from ci.bench.profilers import Job, austin, py_spy, stillframe
from ci.bench.sampling import run
from ci.bench.tables import print_table, spread

RATE = 1000
PROFILERS = [stillframe("3.12"), stillframe("3.12", "--no-auto-labels"), py_spy("3.12"), austin("3.12")]


def _load(port: int, done: threading.Event, answers: list[None]) -> None:
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    while not done.is_set():
        connection.request("GET", f"/{'items' if len(answers) % 2 else 'orders'}/{len(answers)}")
        connection.getresponse().read()
        answers.append(None)


def report(rounds: int, seconds: int) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    command = [str(programs.frameworks()), "-B", "-m", "uvicorn", "--fd", str(listener.fileno()), "--log-level=warning"]
    done, answers = threading.Event(), list[None]()
    clients = [threading.Thread(target=_load, args=(listener.getsockname()[1], done, answers)) for _ in range(2)]
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in ["none", *(each.name for each in PROFILERS)]}

    def throughput(window: float) -> float:
        before = len(answers)
        time.sleep(window)
        return (len(answers) - before) / window

    with subprocess.Popen(
        [*command, "application:app"], cwd=Path(__file__).parent, pass_fds=[listener.fileno()]
    ) as server:
        try:
            for client in clients:
                client.start()
            time.sleep(3)
            for _ in range(rounds):
                results["none"].append((0, throughput(seconds / 2)))
                for each in PROFILERS:
                    if found := run(each, Job(server.pid, RATE, seconds, "cpu", Path()), "price", throughput):
                        results[each.name].append((found[0].cpu, found[1]))
        finally:
            done.set()
            for client in clients:
                client.join()
            server.terminate()
    rows = (
        (name, spread([x for x, _ in each]), spread([x for _, x in each], 0)) for name, each in results.items() if each
    )
    print_table("1,000 Hz, FastAPI and OpenTelemetry under load", ("profiler", "CPU, %", "requests a second"), rows)
