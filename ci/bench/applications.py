"""The real programs: how each is started, and which labels its samples must have."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from ci import programs
from ci.bench.processes import running
from stillframe import Sample

_HERE = Path(__file__).parent
_USER_CHANGE = "/admin/auth/user/<path:object_id>/change/"
_ROUTES = {"/admin/auth/user/2/change/": _USER_CHANGE, "/admin/auth/user/?q=1": "/admin/auth/user/"}


class Application(NamedTuple):
    title: str
    run: Callable[[str], AbstractContextManager[int]]  # on this interpreter; it gives the PID, once that is at work
    is_right: Callable[[Sample], bool | None]  # None for a sample whose stack does not say what its labels are
    interpreter: Callable[[str], str] = programs.for_benchmark  # gives the path of this version


@contextmanager
def _django(python: str) -> Iterator[int]:
    with running(python, _HERE / "admin_site.py", stdout=subprocess.PIPE) as site:
        site.stdout.readline()
        yield site.pid


def _is_right_of_django(sample: Sample) -> bool | None:
    labels, page = sample.labels, sample.labels.get("span_name", "")
    if not any(frame.function.endswith(("Response.render", "admin_view.<locals>.inner")) for frame in sample.stack):
        return None
    return labels.get("endpoint") == _ROUTES.get(page, page) and "trace_id" in labels


@contextmanager
def _fastapi(python: str) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = python, "-B", "-m", "uvicorn", "--fd", listener.fileno(), "--log-level=warning", "application:app"
        with running(*command, cwd=_HERE, pass_fds=[listener.fileno()]) as server:
            with socket.create_connection(listener.getsockname()) as first:
                first.sendall(b"GET /items/0 HTTP/1.1\r\nHost: shop\r\n\r\n")
                first.recv(1)
            with running(sys.executable, _HERE / "load.py", listener.getsockname()[1]):
                yield server.pid


def _is_right_of_fastapi(sample: Sample) -> bool | None:
    functions, labels = {frame.function for frame in sample.stack}, sample.labels
    if "price.<locals>.<genexpr>" not in functions:
        return None
    route = "/items/{id}" if "item" in functions else "/orders/{id}"
    return (labels.get("endpoint"), labels.get("span_name")) == (route, "price") and "trace_id" in labels


@contextmanager
def _pytest(python: str) -> Iterator[int]:
    """With no bytecode kept, each run compiles the tests as it collects them."""
    packages = (f"networkx.{name}" for name in ("classes", "generators", "utils"))
    with (
        tempfile.TemporaryDirectory() as directory,
        open(os.devnull, "w") as null,
        running(python, "-B", "-m", "pytest", "--pyargs", *packages, cwd=directory, stdout=null) as run,
    ):
        time.sleep(0.3)
        yield run.pid


@contextmanager
def _numpy(python: str) -> Iterator[int]:
    with running(python, _HERE / "numpy_job.py", stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        yield job.pid


# It runs on the tests' frameworks. With NumPy beside networkx, the case `pytest` would run other tests.
NUMPY = Application("a NumPy job", _numpy, lambda _: None, lambda _: str(programs.frameworks()))
APPLICATIONS = {
    "django": Application("Django's admin under OpenTelemetry", _django, _is_right_of_django),
    "fastapi": Application("FastAPI with OpenTelemetry, under load", _fastapi, _is_right_of_fastapi),
    "pytest": Application("pytest on networkx's tests", _pytest, lambda _: None),
}
