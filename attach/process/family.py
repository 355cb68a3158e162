"""Finding processes: the descendants of one, or those with a certain command line. Our own is left out."""

import os
import re
import time

import psutil

from stillframe.attach.process.procfs import cpu_time

_LONGEST_PAUSE = 5.0
# These would match by accident: an agent (or its shell, or sudo) has the pattern itself among its arguments, and a
# stillframe that launched a command has that command's words.
_OURS = re.compile(r"stillframe\b.*\s(agent|snapshot)\s(.*\s)?--match\b|\bstillframe (-\S+ )*(heap|record|events) ")


def descendants(pid: int) -> list[int]:
    try:
        return [child.pid for child in psutil.Process(pid).children(recursive=True) if child.pid != os.getpid()]
    except psutil.Error:
        return []


def command_line(pid: int) -> str:
    """A search calls this for every process on the machine, and psutil would take ten times as long."""
    try:
        with open(f"/proc/{pid}/cmdline", "rb", buffering=0) as file:
            return os.fsdecode(file.readall().removesuffix(b"\0").replace(b"\0", b" "))
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return ""


def is_ours(line: str) -> bool:
    """Whether the command line is that of a stillframe, which a search must not match."""
    return bool(_OURS.search(line))


class _Unmatched:
    def __init__(self, since: float) -> None:
        self.since = self.due = since
        self.cpu = 0


class Search:
    """Finds matches as they appear. Other processes are rechecked less and less often, as they may exec or retitle."""

    PERIOD = 0.5

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self._pattern = pattern
        self._taken: set[int] = set()
        self._others: dict[int, _Unmatched] = {}

    def newcomers(self) -> list[int]:
        present, now, found = set(psutil.pids()) - {os.getpid()}, time.monotonic(), []
        self._taken &= present
        for pid in self._others.keys() - present:
            del self._others[pid]
        self._others.update((pid, _Unmatched(now)) for pid in present.difference(self._taken, self._others))
        for pid, other in [each for each in self._others.items() if each[1].due <= now]:
            other.due = now + min((now - other.since) / 4, _LONGEST_PAUSE)
            before, other.cpu = other.cpu, cpu_time(pid)
            if other.cpu and other.cpu == before:  # it has not run, so its command line is the same
                continue
            if self._pattern.search(line := command_line(pid)) and not is_ours(line):
                found.append(pid)
                del self._others[pid]
        self._taken.update(found)
        return sorted(found)

    def put_back(self, pid: int) -> None:
        """Offers the process again later, for a caller that cannot attach to it just now."""
        self._taken.discard(pid)
