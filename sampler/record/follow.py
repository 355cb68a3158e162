"""Keeps a helper attached to the right processes, as they start, exec, fork and end."""

import math
import os
import re
import resource
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from stillframe.attach.cpython.modules import Modules
from stillframe.attach.cpython.runtime import Runtime, find_runtime, runtime_of_fork
from stillframe.attach.cpython.stacks import Labels
from stillframe.attach.errors import (
    AccessDenied,
    AttachError,
    NotPython,
    NotReady,
    OutOfDescriptors,
    TargetGone,
    TornRead,
    Unsupported,
)
from stillframe.attach.helper.client import Helper, Notify
from stillframe.attach.process.images import loaded_code
from stillframe.attach.process.procfs import Process, cpu_time
from stillframe.attach.target.attaching import denied
from stillframe.sampler.model.data import Library
from stillframe.sampler.record.options import Options
from stillframe.sampler.sources.origin import Gap, Origin

if TYPE_CHECKING:
    from stillframe.attach.process.family import Search
    from stillframe.attach.process.perf import PerfEvent

_FIRST_RETRY, _LAST_RETRY = 0.001, 1.0
_FIRST_IMPORT_CHECK = 0.05
_START_PATIENCE = 2.0  # seconds in which a new process may yet turn out to be Python
_SPARE_DESCRIPTORS = 24


def libraries_of(process: Process) -> list[Library]:
    return [Library(each.path, each.start, each.end, each.offset, build_id) for each, build_id in loaded_code(process)]


def _is_leaving(process: Process) -> bool:
    with suppress(AttachError):
        return not process.executable()
    return True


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


class Member(Origin):
    """A process that the user named, or a descendant of one."""

    def __init__(self, pid: int, parent: "Member | None" = None) -> None:
        super().__init__(pid, parent)
        self.parent_pid = parent.pid if parent else 0
        self.process: Process | None = None  # until it ends
        self.runtime: Runtime | None = None  # while the helper has its layout
        self.modules: Modules | None = None
        self.backoff = _Backoff(_FIRST_RETRY)
        self.is_watched = parent is not None  # by the helper
        self.own_labels: Labels = parent.own_labels if parent else ()
        self.complaint = ""
        self.is_left_out = self.is_put_off = self.was_reconsidered = False
        self.clock = -1


class Follower:
    def __init__(
        self, helper: Helper, options: Options, warn: Notify, inform: Notify, event: "PerfEvent | None" = None
    ) -> None:
        self.members: dict[int, Member] = {}
        self.attachments = self.refusals = self.left_out = 0
        self.takes_descendants = options.follows_descendants
        self._helper, self._options, self._warn, self._inform, self._event = helper, options, warn, inform, event
        self._labels_every_pid = bool(options.subprocesses)
        self._search: Search | None = None
        self._next_search = self._next_look = 0.0
        self._lacks_descriptors = False
        if self.takes_descendants or event:  # events are not taken from them, but we say who is left out
            helper.follow_descendants()

    @property
    def runtimes(self) -> list[Runtime]:
        return [member.runtime for member in self.members.values() if member.runtime and member.process]

    @property
    def is_endless(self) -> bool:
        return self._search is not None

    @property
    def has_living_root(self) -> bool:
        return any(member.process and member.root is member for member in self.members.values())

    @property
    def expects_python(self) -> bool:
        """Whether a Python process runs, or one that is so new that it may become one."""
        new = time.monotonic() - _START_PATIENCE
        return any(each.process and (each.runtime or each.backoff.since > new) for each in self.members.values())

    def add(self, process: Process, runtime: Runtime | None = None, is_watched: bool = False) -> None:
        """One that the user named."""
        member = self.members[process.pid] = Member(process.pid)
        member.process, member.is_watched, self._next_look = process, is_watched, 0.0
        self._label(member)
        if not self._search:  # a match counts only once it is Python
            self._watch(member)
        if runtime:
            self._attach(member, runtime, _LAST_RETRY)

    def search(self, pattern: re.Pattern[str]) -> None:
        from stillframe.attach.process.family import Search

        self._search, self._labels_every_pid = Search(pattern), True

    def take_descendants(self) -> None:
        self.takes_descendants = True
        self._helper.follow_descendants()

    def label_every_pid(self) -> None:
        self._labels_every_pid = True
        for member in self.members.values():
            self._label(member)

    def member(self, pid: int, parent_pid: int = 0) -> Member:
        """An orphan, which the helper has adopted, belongs to the first process."""
        if pid not in self.members:
            self.members[pid] = Member(pid, self.members.get(parent_pid) or next(iter(self.members.values()), None))
            self._label(self.members[pid])
        return self.members[pid]

    def found(self, pid: int, parent_pid: int, has_layout: bool) -> None:
        member, parent = self.member(pid, parent_pid), self.members.get(parent_pid)
        member.is_watched, self._next_look = True, 0.0
        with suppress(TargetGone, AccessDenied, OutOfDescriptors):
            member.process = member.process or self._open(pid)
        if has_layout and parent and parent.runtime:
            member.is_python, member.is_interpreter = True, parent.is_interpreter
            member.runtime = parent.runtime._replace(process=member.process or parent.runtime.process)
            member.backoff = _Backoff(_FIRST_IMPORT_CHECK)
            member.backoff.postpone()
            self._welcome(member, member.runtime)

    def lose(self, pid: int) -> None:
        """If the process lives on it has called exec, and may soon have a new runtime."""
        member = self.member(pid)
        member.runtime = member.modules = member.gap = None
        if not member.is_put_off:
            member.backoff, self._next_look = _Backoff(_FIRST_RETRY), 0.0

    def put_off(self, pid: int) -> None:
        """The helper had no descriptor for it. If it is one that we named, the helper may not be watching it."""
        self._lack_descriptors()
        if member := self.members.get(pid):
            member.runtime = member.modules = None
            member.is_put_off, member.clock, member.backoff = True, -1, _Backoff(_LAST_RETRY)
            member.is_watched &= member.root is not member
            member.backoff.postpone()

    def end(self, pid: int) -> None:
        if member := self.members.pop(pid, None):
            member.process = member.runtime = member.modules = None

    def reconsider(self, member: Member) -> None:
        """None of its stacks can be read. Perhaps it has turned out to be a program that we refuse."""
        if member.process and member.runtime and not member.was_reconsidered:
            member.was_reconsidered = True
            try:
                find_runtime(member.process)
            except AttachError as error:
                if type(error) is Unsupported:
                    self._helper.forget_runtime(member.pid)

    def _lack_descriptors(self) -> None:
        if not self._lacks_descriptors:
            self._warn(f"some processes are not sampled: {OutOfDescriptors()}")
        self._lacks_descriptors = True

    def poll(self) -> float:
        """Attaches to what has become ready. Returns the seconds until there is more to do."""
        now = time.monotonic()
        if self._search and now >= self._next_search:
            self._next_search = now + self._search.PERIOD
            self._take_matches(self._search)
        if now >= self._next_look:
            for member in [each for each in self.members.values() if each.process and each.backoff.due <= now]:
                self._look_at(member)
            dues = (each.backoff.due for each in self.members.values() if each.process)
            self._next_look = min(dues, default=now + _LAST_RETRY)
        return max(min(self._next_look, self._next_search if self._search else self._next_look) - time.monotonic(), 0)

    def _open(self, pid: int) -> Process:
        """Descriptors must be left for writing profiles."""
        try:
            process = Process(pid)
            if process.descriptor + _SPARE_DESCRIPTORS > resource.getrlimit(resource.RLIMIT_NOFILE)[0]:
                raise OutOfDescriptors
        except OutOfDescriptors:
            self._lack_descriptors()
            raise
        return process

    def _take_matches(self, search: "Search") -> None:
        try:
            pids = search.newcomers()
        except OSError as error:
            if error.errno not in OutOfDescriptors.NUMBERS:
                raise
            self._lack_descriptors()
            return
        for pid in pids:
            try:
                if member := self.members.get(pid):
                    member.process = member.process or self._open(pid)
                elif pid != self._helper.pid:
                    self.add(self._open(pid))
            except OutOfDescriptors:
                search.put_back(pid)
            except (TargetGone, AccessDenied):
                continue

    def _watch(self, member: Member) -> None:
        if not member.is_watched:
            self._helper.watch(member.pid)
        member.is_watched = True

    def _label(self, member: Member) -> None:
        has_pid = self._labels_every_pid or member.root is not member
        inherited = ((key, str(member.pid) if key == "pid" else value) for key, value in member.own_labels)
        member.labels = (
            *[("pid", str(member.pid))] * has_pid,
            *(each for each in inherited if not has_pid or each[0] != "pid"),
        )

    def _attach(self, member: Member, runtime: Runtime, first_check: float) -> None:
        member.modules = self._modules_of(runtime)
        self._watch(member)
        self._helper.set_runtime(runtime, member.modules.news())
        member.runtime, member.backoff = runtime, _Backoff(first_check)
        member.is_put_off = False
        member.is_python, member.gap, member.complaint = True, Gap.NOT_YET_READ, ""
        member.is_interpreter = os.path.basename(runtime.process.executable()).startswith("python")
        member.has_begun = False
        self._welcome(member, runtime)

    def _modules_of(self, runtime: Runtime) -> Modules:
        return Modules(runtime, self._options.tasks, self._event.facts if self._event else None)

    def _welcome(self, member: Member, runtime: Runtime) -> None:
        """One that is gone by the end of this keeps its parent's labels."""
        self.attachments += 1
        if not member.process:
            return
        if describe := self._options.process_labels:
            try:
                labels = tuple((str(key), str(value)) for key, value in describe(member.pid).items())
                member.own_labels = member.own_labels if member.own_labels and _is_leaving(member.process) else labels
            except Exception as error:
                self._warn(f"process_labels raised {error!r} for process {member.pid}, which gets none")
            self._label(member)
        self._inform(f"attached to process {member.pid}: {runtime.description}")
        for warning in runtime.warnings if member.modules else ():
            self._warn(warning)

    def _look_at(self, member: Member) -> None:
        assert member.process
        try:
            if member.runtime:
                member.modules = member.modules or self._modules_of(member.runtime)
                self._helper.update(member.pid, member.modules.news())
            elif member.process.is_alive():
                self._try_to_attach(member, member.process)
            elif member.is_watched:
                member.process = None
            else:
                self.end(member.pid)
        except OutOfDescriptors:
            self._lack_descriptors()
            member.clock = -1
        except (TargetGone, TornRead):
            pass
        except Exception as error:  # whatever one process does to us, the others are still served
            self._complain(member, f"cannot read process {member.pid}: {error}")
        member.backoff.postpone()

    def _try_to_attach(self, member: Member, process: Process) -> None:
        clock, member.clock, began = member.clock, cpu_time(process.pid), time.monotonic_ns()
        if member.is_left_out or (clock == member.clock and time.monotonic() > member.backoff.since + _LAST_RETRY):
            return  # it has not run, so it is what it was
        parent = self.members.get(member.parent_pid)
        try:
            runtime = (parent and parent.runtime and runtime_of_fork(process, parent.runtime)) or find_runtime(process)
        except NotPython:
            member.gap = Gap.NOT_PYTHON
        except NotReady:
            member.gap, member.starting_until = Gap.NOT_YET_READ, began
        except Unsupported as error:
            self._complain(member, str(error))
        except AccessDenied:
            # One on its way out looks the same, for a moment. A setuid child is no Python that we could have had.
            is_wanted = member.root is member or process.stat().name.startswith("python")
            if is_wanted and time.monotonic() > member.backoff.since + 0.1 and not member.complaint:
                self._complain(member, str(denied(process.pid)))
        else:
            if member.root is member or self._wants(member):
                self._attach(member, runtime, _FIRST_IMPORT_CHECK)

    def _wants(self, descendant: Member) -> bool:
        if self._search:
            from stillframe.attach.process.family import command_line, is_ours

            descendant.is_left_out = is_ours(command_line(descendant.pid))
        if not self.takes_descendants and any(each.is_python for each in self.members.values()):
            descendant.is_left_out, self.left_out = True, self.left_out + 1
        return self.takes_descendants and not descendant.is_left_out

    def _complain(self, member: Member, complaint: str) -> None:
        self.refusals += not member.complaint
        if complaint != member.complaint:
            self._warn(complaint)
        member.complaint, member.gap = complaint, Gap.UNREADABLE
