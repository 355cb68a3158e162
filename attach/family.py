"""Finding processes: the descendants of one, or those with a certain command line. We are never among them."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

_LONGEST_PAUSE = 5.0
# An agent, and the shell or sudo that started it, has the pattern among its arguments. A launcher has its command's.
_OURS = re.compile(r"stillframe\b.*\s(agent|snapshot)\s(.*\s)?--match\b|\bstillframe (-\S+ )*(heap|record|events) ")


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

    period, is_endless = 0.05, False

    def __init__(self, root: int) -> None:
        self._members = {root}
        self._seen: set[int] = set()

    def newcomers(self) -> list[int]:
        present = set(psutil.pids()) - {os.getpid()}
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


class Search:
    """A process that does not match is looked at again, ever more seldom: it may exec, or change its title."""

    period, is_endless = 0.5, True

    def __init__(self, pattern: re.Pattern[str], parents: Callable[[], set[int]]) -> None:
        """The descendants of `parents()` are taken too."""
        self._pattern, self._parents = pattern, parents
        self._taken: set[int] = set()
        self._inherited: set[int] = set()
        self._others: dict[int, tuple[float, float, int]] = {}  # when it was first seen, when it is due, its parent

    def newcomers(self) -> list[int]:
        present, now, found = set(psutil.pids()) - {os.getpid()}, time.monotonic(), []
        self._taken &= present
        self._inherited &= present
        known, self._others = self._others, {}
        for pid in present - self._taken:
            since, due, parent = known.get(pid) or (now, now, 0)
            if now >= due:
                is_match, parent = self._look(pid)
                found += [pid] * is_match
                due = now + min((now - since) / 4, _LONGEST_PAUSE)
            self._others[pid] = since, due, parent
        parents = self._parents() | self._inherited
        while generation := {pid for pid, (_, _, parent) in self._others.items() if parent in parents} - parents:
            self._inherited |= generation
            parents |= generation
            found += generation
        self._taken.update(found)
        return sorted(set(found))

    def _look(self, pid: int) -> tuple[bool, int]:
        """Whether it matches, and its parent; or neither, for one of ours."""
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            line, parent = " ".join(process.cmdline()), process.ppid()
            if not _OURS.search(line) and not (parent == os.getpid() and "attach" in line):  # a helper
                return bool(self._pattern.search(line)), parent
        return False, 0
