"""How to run each profiler, and how many samples it took."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ci import programs
from ci.programs import PEERS
from stillframe import Profile

STILLFRAME = shutil.which("stillframe", path=Path(sys.executable).parent)


class Job(NamedTuple):
    pid: int
    rate: int
    seconds: int
    mode: str
    output: Path


class Profiler(NamedTuple):
    name: str
    python: str  # the target's version
    command: Callable[[Job], list[object]]

    @property
    def is_ours(self) -> bool:
        return self.name.startswith("stillframe")


def profile_of(job: Job) -> Profile:
    path = next(job.output.parent.glob(f"{job.output.name}*"))
    if path.suffix == ".mojo":
        subprocess.run([PEERS / "bin/mojo2austin", path, path := path.with_name("text")], check=True)
    return Profile.load(path)


def samples_in(function: str, job: Job, said: str) -> int:
    # With --blocking in CPU mode, CPython's sampler finds its target stopped, and writes an empty file.
    if ticks := re.search(r"(?:ticks:|Captured) (\d+)", said.replace(",", "")):
        return int(ticks[1])
    return sum(each.values[0] for each in profile_of(job).samples() if any(x.function == function for x in each.stack))


def stillframe(python: str, *flags: str) -> Profiler:
    def command(job: Job) -> list[object]:
        words = "--pid", job.pid, "--rate", job.rate, "--mode", job.mode, "--duration", job.seconds
        return [STILLFRAME, "record", *flags, *words, "-o", f"{job.output}.pb.gz"]

    return Profiler(" ".join(["stillframe", *flags]), python, command)


def cpython(*flags: str) -> Profiler:
    def command(job: Job) -> list[object]:
        words = f"--mode={job.mode}", "-r", job.rate, "-d", job.seconds, "--collapsed", "-o", job.output, job.pid
        return [programs.python("3.15"), "-m", "profiling.sampling", "attach", *flags, "--all-threads", *words]

    return Profiler(" ".join(["CPython", *flags]), "3.15", command)


def py_spy(python: str, *flags: str) -> Profiler:
    def command(job: Job) -> list[object]:
        words = "--pid", job.pid, "--rate", job.rate, "--duration", job.seconds, "--format=raw", "-o", job.output
        return [PEERS / "bin/py-spy", "record", *flags, *["--idle"] * (job.mode == "wall"), *words]

    return Profiler(" ".join(["py-spy", *flags]), python, command)


def austin(python: str) -> Profiler:
    def command(job: Job) -> list[object]:
        words = "-i", 10**6 // job.rate, "-x", job.seconds, "-o", f"{job.output}.mojo", "-p", job.pid
        return [PEERS / "austin", *["--cpu"] * (job.mode == "cpu"), *words]

    return Profiler("Austin", python, command)


@cache
def built(name: str, *flags: str) -> Path:
    """One of the benchmark's C files."""
    subprocess.run(["cc", "-O2", *flags, Path(__file__).with_name(f"{name}.c"), "-o", PEERS / name], check=True)
    return PEERS / name


def floor(python: str, stops: bool = True) -> Profiler:
    name = "the floor" + ", no stop" * (not stops)
    return Profiler(name, python, lambda job: [built("floor"), job.pid, job.rate, job.seconds, int(stops)])
