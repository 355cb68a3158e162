"""Keeps a helper attached to the right processes, as they start, exec, fork and end."""

import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from attach.errors import AccessDenied, NotPython, NotReady, TargetGone, TornRead, Unsupported
from attach.helper import Helper, Notify
from attach.images import loaded_code
from attach.modules import Modules
from attach.procfs import Process, cpu_time
from attach.runtime import Runtime, find_runtime
from attach.target import denied
from sampler.model import Library

if TYPE_CHECKING:
    from attach.family import Family, Search
    from attach.perf import PerfEvent

_FIRST_RETRY, _LAST_RETRY = 0.001, 1.0
_FIRST_IMPORT_CHECK = 0.05


def libraries_of(process: Process) -> list[Library]:
    return [Library(each.path, each.start, each.end, each.offset, build_id) for each, build_id in loaded_code(process)]


class _Backoff:
    """The younger something is, the more often we look at it."""

    def __init__(self, shortest: float) -> None:
        self.since = self.due = time.monotonic()
        self._shortest = shortest

    def postpone(self) -> None:
        now = time.monotonic()
        # On a grid of powers of two, so that many share a wake-up.
        step = 2.0 ** math.floor(math.log2(min(max((now - self.since) / 6, self._shortest), _LAST_RETRY)))
        self.due = (now // step + 1) * step


class _Candidate(_Backoff):
    """A process with no runtime that we can read, as yet."""

    def __init__(self, process: Process) -> None:
        super().__init__(_FIRST_RETRY)
        self.process = process
        self.complaint = ""
        self.clock = -1


class Follower:
    def __init__(
        self,
        helper: Helper,
        greenlets: bool,
        warn: Notify,
        inform: Notify,
        attached: Callable[[int, int], None],
        event: "PerfEvent | None" = None,
    ) -> None:
        """`attached` is told each new target's number and PID."""
        self.runtimes: dict[int, Runtime] = {}  # by the helper's number
        self.attachments = self.refusals = 0
        self._helper, self._warn, self._inform = helper, warn, inform
        self._greenlets, self._attached, self._event = greenlets, attached, event
        self._candidates: list[_Candidate] = []
        self._imports: dict[int, tuple[Modules, _Backoff]] = {}
        self._family: Family | Search | None = None
        self._next_census = self._next_look = 0.0

    @property
    def is_idle(self) -> bool:
        return not self.runtimes and not self._candidates and not (self._family and self._family.is_endless)

    @property
    def follows_family(self) -> bool:
        return self._family is not None

    def add(self, runtime: Runtime, is_new: bool = False) -> None:
        modules = Modules(runtime, self._greenlets, self._event.facts if self._event else None)
        target = self._helper.add(runtime, modules.news())
        self.runtimes[target], self._next_look = runtime, 0.0
        self._imports[target] = modules, _Backoff(_FIRST_IMPORT_CHECK if is_new else _LAST_RETRY)
        self._attached(target, runtime.process.pid)
        self.attachments += 1
        self._inform(f"attached to process {runtime.process.pid}: {runtime.description}")
        for warning in runtime.warnings:
            self._warn(warning)

    def watch(self, process: Process) -> None:
        self._candidates.append(_Candidate(process))
        self._next_look = 0.0

    def search(self, pattern: re.Pattern[str], with_descendants: bool) -> None:
        from attach.family import Search

        self._family = Search(
            pattern, lambda: {each.process.pid for each in self.runtimes.values() if with_descendants}
        )

    def watch_family(self, root: int) -> None:
        from attach.family import Family

        self._family = Family(root)

    def lose(self, target: int) -> None:
        """If the process lives on it has called exec, and may soon have a new runtime."""
        del self._imports[target]
        self.watch(self.runtimes.pop(target).process)

    def poll(self) -> float:
        """Attaches to what has become ready. Returns the seconds until there is more to do."""
        now = time.monotonic()
        if self._family and now >= self._next_census:
            self._next_census = now + self._family.period
            for pid in self._family.newcomers():
                with suppress(TargetGone, AccessDenied):
                    self.watch(Process(pid))
        if now >= self._next_look:
            attachments = self.attachments
            self._look(now)
            if self._family and self.attachments > attachments:  # their workers are next
                self._next_census = min(self._next_census, now + _FIRST_IMPORT_CHECK)
        return max(min(self._next_look, self._next_census if self._family else self._next_look) - time.monotonic(), 0)

    def _look(self, now: float) -> None:
        self._candidates = [each for each in self._candidates if each.due > now or self._keeps_waiting(each)]
        for target, (modules, backoff) in self._imports.items():
            if now >= backoff.due:
                self._helper.update(target, modules.news())
                backoff.postpone()
        times = [each.due for each in (*self._candidates, *(backoff for _, backoff in self._imports.values()))]
        self._next_look = min(times, default=now + _LAST_RETRY)

    def _keeps_waiting(self, candidate: _Candidate) -> bool:
        process = candidate.process
        clock, candidate.clock = candidate.clock, cpu_time(process.pid)
        try:
            if clock == candidate.clock and time.monotonic() > candidate.since + _LAST_RETRY:
                raise NotReady  # it has not run, so it is what it was
            self.add(find_runtime(process), is_new=True)
            return False
        except (NotPython, NotReady, TornRead, TargetGone):
            pass
        except Unsupported as error:
            self._complain(candidate, str(error))
        except AccessDenied:
            # One on its way out looks the same, for a moment.
            if time.monotonic() > candidate.since + 0.1 and not candidate.complaint and process.is_alive():
                self._complain(candidate, str(denied(process.pid)))
        except Exception as error:  # whatever one process does to us, the others are still served
            self._complain(candidate, f"cannot read process {process.pid}: {error}")
        candidate.postpone()
        return process.is_alive()

    def _complain(self, candidate: _Candidate, complaint: str) -> None:
        self.refusals += not candidate.complaint
        if complaint != candidate.complaint:
            self._warn(complaint)
        candidate.complaint = complaint
