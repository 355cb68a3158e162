"""Runs the cases of tests/targets/shares.py, for the tests and the benchmark."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ci import programs

_TARGETS = Path(__file__).parents[1] / "tests/targets"
CASES = ("round_trip", "one_way", "bursts", "pool", "sleepers", "kernel", "callbacks", "server", "database")
HOSTS = ("quiet", "one CPU", "busy")


@contextmanager
def _running(*command: object, **options: object) -> Iterator[None]:
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def host(kind: str) -> Iterator[None]:
    """For us and all that we start meanwhile: one CPU, or four busy loops beside us."""
    allowed = os.sched_getaffinity(0)
    with ExitStack() as stack:
        if kind == "one CPU":
            os.sched_setaffinity(0, {max(allowed)})
            stack.callback(os.sched_setaffinity, 0, allowed)
        for _ in range(4 * (kind == "busy")):
            stack.enter_context(_running("sh", "-c", "while :; do :; done"))
        yield


@contextmanager
def command_of(case: str, python: str) -> Iterator[list[str]]:
    """With the library or the server that the case needs."""
    with ExitStack() as stack:
        scratch, more = stack.enter_context(tempfile.TemporaryDirectory()), []
        if case == "callbacks":
            more = [f"{scratch}/callbacks.so"]
            subprocess.run(["cc", "-shared", "-fPIC", "-pthread", _TARGETS / "callbacks.c", "-o", *more], check=True)
        if case == "database":
            with socket.create_server(("127.0.0.1", 0)) as listener:
                more = [str(listener.getsockname()[1])]
            server = "redis-server", "--bind", "127.0.0.1", "--port", *more, "--save", ""
            stack.enter_context(_running(*server, cwd=scratch, stdout=subprocess.DEVNULL))
            more += map(str, Path(programs.frameworks()).parents[1].glob("lib/*/site-packages"))
            for _ in range(3000):
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", int(more[0]))):
                    break
                time.sleep(0.01)
        yield [python, str(_TARGETS / "shares.py"), case, *more]


def true_shares(case: str, before: dict[str, float], after: dict[str, float]) -> dict[str, float]:
    """Of the time in the functions that it has timed; or, for callbacks, of the whole process's."""
    used = {name: seconds - before.get(name, 0) for name, seconds in after.items()}
    process = used.pop("process")
    whole = process if case == "callbacks" else sum(used.values())
    return {name: seconds / whole for name, seconds in used.items()}
