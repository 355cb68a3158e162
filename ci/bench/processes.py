"""What a profiler and its helpers use."""

import re
import time
from contextlib import suppress
from pathlib import Path

import psutil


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
