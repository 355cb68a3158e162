"""Makes real core files: the kernel's, and gcore's."""

import os
import signal
import subprocess
from pathlib import Path

from stillframe import Core
from tests.harness import require, tool, wait_until_parked

EVERYTHING = {"features": ["labels", "auto_labels", "tasks", "native"], "locals": True}


def dumping(directory, *prefix, mappings=0x33):
    """The options for `start` or a crash to leave a core in a new directory. Small stacks keep gcore quick."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    require(pattern.strip() and pattern[0] not in "|@" and "/" not in pattern, "a plain file name as core_pattern")
    directory.mkdir()
    script = f'ulimit -c unlimited && ulimit -s 1024 && echo {mappings} >/proc/self/coredump_filter && exec "$@"'
    environment = {**os.environ, "MALLOC_ARENA_MAX": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    return {"prefix": ["sh", "-c", script, "sh", *prefix], "cwd": directory, "env": environment}


def left_by(target, directory):
    target.wait()
    (core,) = directory.iterdir()
    return core


def aborted(target, directory):
    wait_until_parked(target.pid)
    target.send_signal(signal.SIGABRT)
    return left_by(target, directory)


def gcore(pid, directory):
    """What the script gcore has gdb do, without reading any symbols."""
    wait_until_parked(pid)
    quick = "-nx", "-batch", "--readnever", "-iex", "set debuginfod enabled off", "-iex", "set auto-solib-add off"
    core = directory / f"gcore.{pid}"
    subprocess.run([tool("gdb"), *quick, "-p", str(pid), "-ex", f"gcore {core}"], check=True, capture_output=True)
    return core


def read(path, sysroot=None, **options):
    """The dump and its warnings."""
    warnings = []
    return Core(path, sysroot).dump(**options, on_warning=warnings.append), warnings
