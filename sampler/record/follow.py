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
from stillframe.attach.helper.wire import Mode
from stillframe.attach.labels.planning import watched_by
from stillframe.attach.process.procfs import Process, cpu_time
from stillframe.attach.target.attaching import denied, obstacle_to_reading_sleepers
from stillframe.sampler.record.options import Options
from stillframe.sampler.sources.origin import Gap, Origin

if TYPE_CHECKING:
    from stillframe.attach.process.family import Search
    from stillframe.attach.process.perf import PerfEvent

_FIRST_RETRY, _LAST_RETRY = 0.001, 1.0
_FIRST_IMPORT_CHECK = 0.05
_START_GRACE = 2.0  # seconds in which a new process may yet turn out to be Python
_SPARE_DESCRIPTORS = 24  # left free, so that profiles can still be written


def _is_exiting(process: Process) -> bool:
    with suppress(AttachError):
        return not process.executable()
    return True


class _Backoff:
    """Says when a process is next due for a check. The longer it has been in its state, the longer the wait."""

    def __init__(self, shortest: float) -> None:
        self.since = self.due = time.monotonic()
        self._shortest = shortest

    def postpone(self) -> None:
        now = time.monotonic()
        # Due times lie on a grid of powers of two, so that many processes share one wake-up.
        step = 2.0 ** math.floor(math.log2(min(max((now - self.since) / 6, self._shortest), _LAST_RETRY)))
        self.due = (now // step + 1) * step


class Member(Origin):
    """A process that the user named, or a descendant of one."""

    def __init__(self, pid: int, parent: "Member | None" = None) -> None:
        super().__init__(pid, parent)
        self.parent_pid = parent.pid if parent else 0
        self.process: Process | None = None  # None once it has ended
        self.runtime: Runtime | None = None  # set only while the helper has the layout
        self.modules: Modules | None = None
        self.backoff = _Backoff(_FIRST_RETRY)
        self.is_watched = parent is not None  # the helper watches it
        self.own_labels: Labels = parent.own_labels if parent else ()  # from the user's `process_labels`
        self.warning_given = ""
        self.is_left_out = self.is_deferred = self.was_reconsidered = False
        self.last_cpu_time = -1


class Follower:
    def __init__(
        self, helper: Helper, options: Options, warn: Notify, inform: Notify, event: "PerfEvent | None" = None
    ) -> None:
        self.members: dict[int, Member] = {}
        self.attachments = self.refusals = self.left_out = 0
        self.takes_descendants = options.follows_descendants
        self._helper, self._options, self._warn, self._inform, self._event = helper, options, warn, inform, event
        self._labels_every_pid = bool(options.subprocesses)
        self.search: Search | None = None  # a session that searches never ends by itself
        self._next_search = self._next_check = 0.0
        self._has_warned_of_descriptors = False
        self._watched, self._said_of_imports = watched_by(options.plans), set[str]()
        self._wants_sleepers = options.mode == Mode.WALL
        if self.takes_descendants or event:  # even if their events are not taken, we say that they are left out
            helper.follow_descendants()

    @property
    def runtimes(self) -> list[Runtime]:
        return [member.runtime for member in self.members.values() if member.runtime and member.process]

    @property
    def python_processes(self) -> list[Process]:
        return [runtime.process for runtime in self.runtimes]

    @property
    def has_living_root(self) -> bool:
        return any(member.process and member.root is member for member in self.members.values())

    @property
    def expects_python(self) -> bool:
        """Whether a Python process runs, or one that is so new that it may become one."""
        new = time.monotonic() - _START_GRACE
        return any(each.process and (each.runtime or each.backoff.since > new) for each in self.members.values())

    def add(self, process: Process, runtime: Runtime | None = None, is_watched: bool = False) -> None:
        """Follows a process that the user named, or that the user's pattern matched."""
        member = self.members[process.pid] = Member(process.pid)
        member.process, member.is_watched, self._next_check = process, is_watched, 0.0
        self._label(member)
        if not self.search:  # a match counts only once it is Python
            self._watch(member)
        if runtime:
            self._attach(member, runtime, _LAST_RETRY)

    def start_search(self, pattern: re.Pattern[str]) -> None:
        from stillframe.attach.process.family import Search

        self.search, self._labels_every_pid = Search(pattern), True

    def take_descendants(self) -> None:
        self.takes_descendants = True
        self._helper.follow_descendants()

    def label_every_pid(self) -> None:
        self._labels_every_pid = True
        for member in self.members.values():
            self._label(member)

    def member(self, pid: int, parent_pid: int = 0) -> Member:
        """Finds or creates the member. An orphan that the helper has adopted counts as the first process's child."""
        if pid not in self.members:
            self.members[pid] = Member(pid, self.members.get(parent_pid) or next(iter(self.members.values()), None))
            self._label(self.members[pid])
        return self.members[pid]

    def found(self, pid: int, parent_pid: int, has_layout: bool) -> None:
        member, parent = self.member(pid, parent_pid), self.members.get(parent_pid)
        member.is_watched, self._next_check = True, 0.0
        with suppress(TargetGone, AccessDenied, OutOfDescriptors):
            member.process = member.process or self._open(pid)
        if has_layout and parent and parent.runtime:
            member.is_python, member.is_interpreter = True, parent.is_interpreter
            member.runtime = parent.runtime._replace(process=member.process or parent.runtime.process)
            member.backoff = _Backoff(_FIRST_IMPORT_CHECK)
            member.backoff.postpone()
            self._announce(member, member.runtime)

    def lose(self, pid: int) -> None:
        """The helper has lost the runtime. If the process lives on, it has called exec and may soon have a new one."""
        member = self.member(pid)
        member.runtime = member.modules = member.gap = None
        if not member.is_deferred:
            member.backoff, self._next_check = _Backoff(_FIRST_RETRY), 0.0

    def defer(self, pid: int) -> None:
        """The helper had no descriptor for the process, so we try later. A root may then need to be watched again."""
        self._warn_of_descriptors()
        if member := self.members.get(pid):
            member.runtime = member.modules = None
            member.is_deferred, member.last_cpu_time, member.backoff = True, -1, _Backoff(_LAST_RETRY)
            member.is_watched &= member.root is not member
            member.backoff.postpone()

    def end(self, pid: int) -> None:
        if member := self.members.pop(pid, None):
            member.process = member.runtime = member.modules = None

    def reconsider(self, member: Member) -> None:
        """Most of its samples are dropped, so this checks once whether it has become a program that is unsupported."""
        if member.process and member.runtime and not member.was_reconsidered:
            member.was_reconsidered = True
            try:
                find_runtime(member.process)
            except AttachError as error:
                if type(error) is Unsupported:
                    self._helper.forget_runtime(member.pid)

    def _warn_of_descriptors(self) -> None:
        if not self._has_warned_of_descriptors:
            self._warn(f"some processes are not sampled: {OutOfDescriptors()}")
        self._has_warned_of_descriptors = True

    def poll(self) -> float:
        """Attaches to what has become ready. Returns the seconds until there is more to do."""
        now = time.monotonic()
        if self.search and now >= self._next_search:
            self._next_search = now + self.search.PERIOD
            self._take_matches(self.search)
        if now >= self._next_check:
            for member in [each for each in self.members.values() if each.process and each.backoff.due <= now]:
                self._check(member)
            dues = (each.backoff.due for each in self.members.values() if each.process)
            self._next_check = min(dues, default=now + _LAST_RETRY)
        return max(min(self._next_check, self._next_search if self.search else self._next_check) - time.monotonic(), 0)

    def _open(self, pid: int) -> Process:
        try:
            process = Process(pid)
            if process.descriptor + _SPARE_DESCRIPTORS > resource.getrlimit(resource.RLIMIT_NOFILE)[0]:
                raise OutOfDescriptors
        except OutOfDescriptors:
            self._warn_of_descriptors()
            raise
        return process

    def _take_matches(self, search: "Search") -> None:
        try:
            pids = search.newcomers()
        except OSError as error:
            if error.errno not in OutOfDescriptors.NUMBERS:
                raise
            self._warn_of_descriptors()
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
        member.is_deferred = False
        member.is_python, member.gap, member.warning_given = True, Gap.NOT_YET_READ, ""
        member.is_interpreter = os.path.basename(runtime.process.executable()).startswith("python")
        member.has_begun = False
        self._announce(member, runtime)
        self._warn_of_imports(member.modules)

    def _warn_of_imports(self, modules: Modules) -> None:
        for warning in set(modules.warnings) - self._said_of_imports:  # its workers would only repeat it
            self._said_of_imports.add(warning)
            self._warn(warning)

    def _modules_of(self, runtime: Runtime) -> Modules:
        return Modules(runtime, self._watched, self._options.tasks, self._event.facts if self._event else None)

    def _announce(self, member: Member, runtime: Runtime) -> None:
        """Counts, labels and reports an attachment. A process that exits meanwhile keeps its parent's labels."""
        self.attachments += 1
        if not member.process:
            return
        if describe := self._options.process_labels:
            try:
                labels = tuple((str(key), str(value)) for key, value in describe(member.pid).items())
                member.own_labels = member.own_labels if member.own_labels and _is_exiting(member.process) else labels
            except Exception as error:
                self._warn(f"process_labels raised {error!r} for process {member.pid}, which gets none")
            self._label(member)
        self._inform(f"attached to process {member.pid}: {runtime.description}")
        for warning in runtime.warnings if member.modules else ():
            self._warn(warning)
        if self._wants_sleepers and (obstacle := obstacle_to_reading_sleepers(member.process)):
            self._wants_sleepers = False  # its workers would only repeat the warning
            self._warn(obstacle)

    def _check(self, member: Member) -> None:
        assert member.process
        try:
            if member.runtime:
                member.modules = member.modules or self._modules_of(member.runtime)
                self._helper.update(member.pid, member.modules.news())
                self._warn_of_imports(member.modules)
            elif member.process.is_alive():
                self._try_to_attach(member, member.process)
            elif member.is_watched:
                member.process = None
            else:
                self.end(member.pid)
        except OutOfDescriptors:
            self._warn_of_descriptors()
            member.last_cpu_time = -1
        except (TargetGone, TornRead):
            pass
        except Exception as error:  # one process's failure must not end the sampling of the others
            self._warn_of(member, f"cannot read process {member.pid}: {error}")
        member.backoff.postpone()

    def _try_to_attach(self, member: Member, process: Process) -> None:
        before, member.last_cpu_time, began = member.last_cpu_time, cpu_time(process.pid), time.monotonic_ns()
        is_unchanged = before == member.last_cpu_time and time.monotonic() > member.backoff.since + _LAST_RETRY
        if member.is_left_out or is_unchanged:  # a process that has not run cannot have become Python
            return
        parent = self.members.get(member.parent_pid)
        try:
            runtime = (parent and parent.runtime and runtime_of_fork(process, parent.runtime)) or find_runtime(process)
        except NotPython:
            member.gap = Gap.NOT_PYTHON
        except NotReady:
            member.gap, member.starting_until = Gap.NOT_YET_READ, began
        except Unsupported as error:
            self._warn_of(member, str(error))
        except AccessDenied:
            # An exiting process denies access too, for a moment. A setuid child that is not Python needs no warning.
            is_wanted = member.root is member or process.stat().name.startswith("python")
            if is_wanted and time.monotonic() > member.backoff.since + 0.1 and not member.warning_given:
                self._warn_of(member, str(denied(process.pid)))
        else:
            if member.root is member or self._wants(member):
                self._attach(member, runtime, _FIRST_IMPORT_CHECK)

    def _wants(self, descendant: Member) -> bool:
        if self.search:
            from stillframe.attach.process.family import command_line, is_ours

            descendant.is_left_out = is_ours(command_line(descendant.pid))
        if not self.takes_descendants and any(each.is_python for each in self.members.values()):
            descendant.is_left_out, self.left_out = True, self.left_out + 1
        return self.takes_descendants and not descendant.is_left_out

    def _warn_of(self, member: Member, text: str) -> None:
        self.refusals += not member.warning_given
        if text != member.warning_given:
            self._warn(text)
        member.warning_given, member.gap = text, Gap.UNREADABLE
