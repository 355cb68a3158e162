"""How to get and run each profiler."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ci import programs
from ci.programs import PEERS


class Job(NamedTuple):
    pid: int
    rate: int
    seconds: int
    output: Path


class Profiler(NamedTuple):
    name: str
    targets: tuple[str, ...]  # the versions it is run on
    command: Callable[[Job], list[object]]


def stillframe(*flags: str) -> Callable[[Job], list[object]]:
    program = shutil.which("stillframe", path=Path(sys.executable).parent)
    return lambda job: [
        *(program, "record", *flags, "--pid", job.pid, "--rate", job.rate),
        *("--duration", job.seconds, "-o", f"{job.output}.pb.gz"),
    ]


def _cpython(*flags: str) -> Callable[[Job], list[object]]:
    return lambda job: [
        *(programs.python("3.15"), "-m", "profiling.sampling", "attach", *flags, "--all-threads", "--mode=cpu"),
        *("-r", job.rate, "-d", job.seconds, "--collapsed", "-o", job.output, job.pid),
    ]


def _py_spy(*flags: str) -> Callable[[Job], list[object]]:
    return lambda job: [
        *(PEERS / "bin/py-spy", "record", *flags, "--pid", job.pid, "--rate", job.rate),
        *("--duration", job.seconds, "--format=raw", "-o", job.output),
    ]


def _austin(job: Job) -> list[object]:
    return [PEERS / "austin", "--cpu", "-i", 10**6 // job.rate, "-x", job.seconds, "-o", job.output, "-p", job.pid]


PROFILERS = [
    Profiler("stillframe", ("3.15", "3.13", "3.11"), stillframe()),
    Profiler("stillframe --nonblocking", ("3.15", "3.13"), stillframe("--nonblocking")),
    Profiler("CPython --blocking", ("3.15",), _cpython("--blocking")),
    Profiler("CPython", ("3.15",), _cpython()),
    Profiler("py-spy", ("3.13",), _py_spy()),
    Profiler("py-spy --nonblocking", ("3.13",), _py_spy("--nonblocking")),
    Profiler("Austin", ("3.13",), _austin),
]
