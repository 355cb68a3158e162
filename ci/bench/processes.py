"""The processes that a benchmark starts, and what they use."""

import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil


@contextmanager
def running(*command: object, **more: Any) -> Iterator["subprocess.Popen[Any]"]:
    with subprocess.Popen([*map(str, command)], **more) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def strangers(count: int) -> Iterator[None]:
    """Other processes on the machine, which sleep."""
    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(running("sleep", "infinity"))
        yield


def family(pid: int) -> list[int]:
    with suppress(psutil.Error):
        return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    return []


def cpu_seconds(pids: list[int]) -> float:
    return sum(time.clock_gettime(~each << 3 | 2) for each in pids)  # as clock_getcpuclockid makes it


def megabytes(pid: int, field: str) -> float:
    """`VmHWM` is the peak of its resident memory, and `VmRSS` what it has now. 0 once it has ended."""
    with suppress(OSError, TypeError):
        return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
    return 0
