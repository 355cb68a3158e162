"""A process's descendants."""

from contextlib import suppress

import psutil


def descendants(pid: int) -> list[int]:
    try:
        return [child.pid for child in psutil.Process(pid).children(recursive=True)]
    except psutil.Error:
        return []


def command_line(pid: int) -> str:
    try:
        return " ".join(psutil.Process(pid).cmdline())
    except psutil.Error:
        return ""


class Family:
    """Notices new descendants cheaply: only a PID that was not there before is looked at."""

    def __init__(self, root: int) -> None:
        self._members = {root}
        self._seen: set[int] = set()

    def newcomers(self) -> list[int]:
        present = set(psutil.pids())
        parents = {}
        for pid in present - self._seen - self._members:
            with suppress(psutil.Error):
                parents[pid] = psutil.Process(pid).ppid()
        self._seen = present
        found: list[int] = []
        while generation := [pid for pid, parent in parents.items() if parent in self._members]:
            for pid in generation:
                del parents[pid]
            self._members.update(generation)
            found += generation
        self._members &= present
        return found
