"""Keeps a helper attached to the right processes, as they start, exec, fork and end."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from attach.errors import AccessDenied, NotPython, NotReady, TargetGone, Unsupported
from attach.helper import Helper, Notify
from attach.images import loaded_code
from attach.modules import Modules
from attach.procfs import Process
from attach.runtime import Runtime, find_runtime
from attach.target import denied
from sampler.model import Library

if TYPE_CHECKING:
    from attach.family import Family

_FIRST_RETRY, _LAST_RETRY = 0.001, 1.0
_FIRST_IMPORT_CHECK = 0.05
_FAMILY_PERIOD = 0.05


def libraries_of(process: Process) -> list[Library]:
    return [Library(each.path, each.start, each.end, each.offset, build_id) for each, build_id in loaded_code(process)]


class _Backoff:
    """The younger something is, the more often we look at it."""

    def __init__(self, shortest: float) -> None:
        self.since = self.due = time.monotonic()
        self._shortest = shortest

    def postpone(self) -> None:
        now = time.monotonic()
        self.due = now + min(max((now - self.since) / 8, self._shortest), _LAST_RETRY)


class _Candidate(_Backoff):
    """A process with no runtime that we can read, as yet."""

    def __init__(self, process: Process) -> None:
        super().__init__(_FIRST_RETRY)
        self.process = process
        self.complaint = ""


class Follower:
    def __init__(self, helper: Helper, greenlets: bool, warn: Notify, inform: Notify) -> None:
        self.runtimes: dict[int, Runtime] = {}  # by the helper's number
        self.attachments = 0
        self._helper, self._warn, self._inform = helper, warn, inform
        self._greenlets = greenlets
        self._candidates: list[_Candidate] = []
        self._imports: dict[int, tuple[Modules, _Backoff]] = {}
        self._family: Family | None = None
        self._next_census = 0.0

    @property
    def is_idle(self) -> bool:
        return not self.runtimes and not self._candidates

    @property
    def follows_family(self) -> bool:
        return self._family is not None

    def add(self, runtime: Runtime, is_new: bool = False) -> None:
        target, modules = self._helper.add(runtime), Modules(runtime, self._greenlets)
        self._helper.update(target, modules.news())
        self.runtimes[target], self._imports[target] = (
            runtime,
            (modules, _Backoff(_FIRST_IMPORT_CHECK if is_new else _LAST_RETRY)),
        )
        self.attachments += 1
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
        del self._imports[target]
        self.watch(self.runtimes.pop(target).process)

    def poll(self) -> float:
        """Attaches to what has become ready. Returns the seconds until there is more to do."""
        now = time.monotonic()
        if self._family and now >= self._next_census:
            self._next_census = now + _FAMILY_PERIOD
            for pid in self._family.newcomers():
                with suppress(TargetGone, AccessDenied):
                    self.watch(Process(pid))
        self._candidates = [each for each in self._candidates if each.due > now or self._keeps_waiting(each)]
        for target, (modules, backoff) in self._imports.items():
            if now >= backoff.due:
                self._helper.update(target, modules.news())
                backoff.postpone()
        times = [each.due for each in (*self._candidates, *(backoff for _, backoff in self._imports.values()))]
        times += [self._next_census] * self.follows_family
        return max(min(times, default=now + _LAST_RETRY) - time.monotonic(), 0)

    def _keeps_waiting(self, candidate: _Candidate) -> bool:
        process = candidate.process
        try:
            self.add(find_runtime(process), is_new=True)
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
        candidate.postpone()
        return process.is_alive()

    def _complain(self, candidate: _Candidate, complaint: str) -> None:
        if complaint != candidate.complaint:
            self._warn(complaint)
        candidate.complaint = complaint
