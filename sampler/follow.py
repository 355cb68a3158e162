"""Keeps a helper attached to the right processes, as they start, exec, fork and end."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from attach.errors import AccessDenied, NotPython, NotReady, TargetGone, Unsupported
from attach.helper import Helper, Notify
from attach.procfs import Process
from attach.runtime import Runtime, find_runtime
from attach.target import denied

if TYPE_CHECKING:
    from attach.family import Family

_FIRST_RETRY, _LAST_RETRY = 0.001, 1.0
_FAMILY_PERIOD = 0.05


class _Candidate:
    """A process with no runtime that we can read, as yet. The younger it is, the more often we look."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.since = self.next_try = time.monotonic()
        self.complaint = ""


class Follower:
    def __init__(self, helper: Helper, warn: Notify, inform: Notify) -> None:
        self.runtimes: dict[int, Runtime] = {}  # by the helper's number
        self.ever_attached = False
        self._helper, self._warn, self._inform = helper, warn, inform
        self._candidates: list[_Candidate] = []
        self._family: Family | None = None
        self._next_census = 0.0

    @property
    def is_idle(self) -> bool:
        return not self.runtimes and not self._candidates

    @property
    def follows_family(self) -> bool:
        return self._family is not None

    def add(self, runtime: Runtime) -> None:
        self.runtimes[self._helper.add(runtime)] = runtime
        self.ever_attached = True
        self._inform(f"attached to process {runtime.process.pid}: {runtime.description}")
        for warning in runtime.warnings:
            self._warn(warning)

    def watch(self, process: Process) -> None:
        self._candidates.append(_Candidate(process))

    def watch_family(self, root: int) -> None:
        from attach.family import Family

        self._family = Family(root)

    def lose(self, target: int) -> None:
        """If the process lives on it has called exec, and may soon have a new runtime."""
        self.watch(self.runtimes.pop(target).process)

    def poll(self) -> float:
        """Attaches to what has become ready. Returns the seconds until there is more to do."""
        now = time.monotonic()
        if self._family and now >= self._next_census:
            self._next_census = now + _FAMILY_PERIOD
            for pid in self._family.newcomers():
                with suppress(TargetGone, AccessDenied):
                    self.watch(Process(pid))
        self._candidates = [each for each in self._candidates if each.next_try > now or self._keeps_waiting(each)]
        times = [each.next_try for each in self._candidates] + [self._next_census] * self.follows_family
        return max(min(times, default=now + _LAST_RETRY) - time.monotonic(), 0)

    def _keeps_waiting(self, candidate: _Candidate) -> bool:
        process = candidate.process
        try:
            self.add(find_runtime(process))
            return False
        except TargetGone:
            return False
        except (NotPython, NotReady):
            pass
        except Unsupported as error:
            self._complain(candidate, str(error))
        except AccessDenied:
            # One on its way out looks the same, for a moment.
            if time.monotonic() > candidate.since + 0.1 and not candidate.complaint and process.is_alive():
                self._complain(candidate, str(denied(process.pid)))
        now = time.monotonic()
        candidate.next_try = now + min(max((now - candidate.since) / 8, _FIRST_RETRY), _LAST_RETRY)
        return process.is_alive()

    def _complain(self, candidate: _Candidate, complaint: str) -> None:
        if complaint != candidate.complaint:
            self._warn(complaint)
        candidate.complaint = complaint
