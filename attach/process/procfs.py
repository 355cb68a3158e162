"""A live process, as /proc shows it."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from stillframe.attach.errors import AccessDenied, AttachError, OutOfDescriptors, TargetGone
from stillframe.attach.process.memory import Descriptor, ProcessMemory, has_process_vm_readv
from stillframe.attach.process.rooted import list_beneath, open_beneath, reopen_regular
from stillframe.attach.process.view import DELETED, Identity, Mapping, ProcessView

_NAME, STATE, _FLAGS, _THREADS, _RESIDENT, _STACK_START = 2, 3, 9, 20, 24, 28  # fields of `stat`
_EXITING, _NO_EXEC_SINCE_FORK, _SIGNALED = 0x4, 0x40, 0x400
INEXACT_SCHEDULER = "this kernel has no /proc/PID/sched, so shares can be off for work that comes in bursts under 1 ms"


class Stat(NamedTuple):
    name: str
    state: str
    threads: int
    stack_start: int  # an exec changes it; 0 if we may not read the process
    is_fork: bool  # with no exec since
    may_dump_core: bool  # it has taken a fatal signal, and has not yet begun to exit
    resident: int  # in bytes


def has_exact_scheduler() -> bool:
    """Whether the kernel has the `sched` files. attach/c/kernel/scheduler.h says what the helper needs them for."""
    return os.path.exists("/proc/self/sched")


@cache
def has_full_stat() -> bool:
    """False under gVisor, whose `stat` always gives 0 for the flags, the start of the stack and the exit status."""
    return bool(Process(os.getpid()).stat().stack_start)


def cpu_time(pid: int) -> int:
    """The CPU time of all the process's threads, in nanoseconds, or 0 once the process is gone."""
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)  # the clock id that clock_getcpuclockid would give
    except OSError:
        return 0


class Process(ProcessView):
    """Holds /proc/PID open, so it never comes to mean another process that is later given the same PID."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        try:
            self.descriptor = Descriptor(os.open(f"/proc/{pid}", os.O_RDONLY | os.O_DIRECTORY))
        except (FileNotFoundError, ProcessLookupError):
            raise TargetGone(
                f"no such process: {pid}. Find the PID with `pgrep -af python`; "
                "from a container, share the target's PID namespace."
            ) from None
        except OSError as error:
            raise self._failure(error) from None

    @classmethod
    def containing(cls, pid: int) -> "Process":
        """The process with this id, or the one that has a thread with it (as top and htop show)."""
        process = cls(pid)
        leader = int(process.status()["Tgid"])
        return process if leader == pid else cls(leader)

    def _failure(self, error: OSError) -> Exception:
        if isinstance(error, PermissionError):
            return AccessDenied(f"cannot read process {self.pid}")
        return OutOfDescriptors() if error.errno in OutOfDescriptors.NUMBERS else self.gone()

    def gone(self) -> TargetGone:
        return TargetGone(f"process {self.pid} has exited. Give the PID of one that is running.")

    def open(self, name: str) -> int:
        try:
            return os.open(name, os.O_RDONLY, dir_fd=self.descriptor)
        except OSError as error:
            raise self._failure(error) from None

    def living_thread(self) -> int:
        """The main thread or, if that has ended, another. The kernel gives no memory through an ended thread."""
        if (stat := self.stat()).state == "Z" and stat.threads > 1:
            return next((tid for tid in self._tids() if tid != self.pid), self.pid)
        return self.pid

    def of_memory(self, name: str) -> str:
        """The path of a file such as `maps` or `mem`, through a living thread."""
        return name if (tid := self.living_thread()) == self.pid else f"task/{tid}/{name}"

    def read(self, name: str) -> str:
        with open(self.open(name), "rb") as file:
            try:
                return os.fsdecode(file.read())
            except (ProcessLookupError, PermissionError) as error:
                raise self._failure(error) from None

    def executable(self) -> str:
        try:
            return os.readlink(self.of_memory("exe"), dir_fd=self.descriptor)
        except (FileNotFoundError, ProcessLookupError):
            return ""  # a kernel thread, or a process that has ended
        except PermissionError as error:
            raise self._failure(error) from None

    def stat(self, tid: int | None = None) -> Stat:
        fields = self.stat_fields(f"task/{tid or self.pid}/stat")
        flags, threads, stack_start = (int(fields[number]) for number in (_FLAGS, _THREADS, _STACK_START))
        is_fork, may_dump_core = bool(flags & _NO_EXEC_SINCE_FORK), flags & (_SIGNALED | _EXITING) == _SIGNALED
        resident = int(fields[_RESIDENT]) * os.sysconf("SC_PAGE_SIZE")
        return Stat(fields[_NAME], fields[STATE], threads, stack_start, is_fork, may_dump_core, resident)

    def stat_fields(self, name: str) -> list[str]:
        """The fields of a `stat` file, each at the index by which proc(5) numbers it."""
        head, _, tail = self.read(name).rpartition(")")
        pid, _, command = head.partition(" (")
        return ["", pid, command, *tail.split()]

    def status(self, tid: int | None = None) -> dict[str, str]:
        lines = self.read(f"task/{tid or self.pid}/status").split("\n")
        return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}

    def sizes(self) -> dict[str, int]:
        """The sizes in `status`, such as VmRSS, in bytes. A process that has ended has none."""
        status = self.status(self.living_thread())
        return {key: 1024 * int(value.split()[0]) for key, value in status.items() if key.startswith(("Vm", "Rss"))}

    def is_alive(self) -> bool:
        """Checks twice, as a thread that calls exec first ends the main thread, and only then takes its place."""
        for _ in range(2):
            with suppress(TargetGone):
                if (stat := self.stat()).state not in "ZX" or stat.threads > 1:
                    return True
        return False

    def check_alive(self) -> None:
        if not self.is_alive():
            raise self.gone()

    def identity(self) -> Identity:
        stat = self.stat(tid := self.living_thread())
        is_fork = stat.is_fork and tid == self.pid  # every thread but the main one has that flag
        return Identity(stat.name, stat.stack_start, is_fork, self._is_namespaced(), not has_process_vm_readv())

    def _is_namespaced(self) -> bool:
        return len(self.status().get("NSpid", "").split()) > 1

    def _tids(self) -> list[int]:
        try:
            return [int(name) for name in os.listdir(Descriptor(self.open("task")))]
        except OSError as error:
            raise self._failure(error) from None

    def tids_by_inner_id(self) -> dict[int, int]:
        if not self._is_namespaced():
            return {tid: tid for tid in self._tids()}
        found = {}
        for tid in self._tids():
            with suppress(TargetGone):
                found[int(self.status(tid)["NSpid"].split()[-1])] = tid
        return found

    def thread_name(self, tid: int) -> str | None:
        with suppress(TargetGone):
            return self.stat(tid).name
        return None

    def memory(self) -> ProcessMemory:
        return ProcessMemory(self)

    def mappings(self) -> list[Mapping]:
        found = []
        for line in self.read(self.of_memory("maps")).split("\n")[:-1]:
            span, access, offset, _, _, *path = line.split(None, 5)
            if access[0] == "r":
                start, end = span.split("-")
                numbers = int(start, 16), int(end, 16), int(offset, 16)
                found.append(Mapping(*numbers, "".join(path), "x" in access, "w" in access))
        return found

    def touched_ranges(self) -> Iterator[tuple[int, int]]:
        from stillframe.attach.process.touched import touched_ranges

        return touched_ranges(self.read(self.of_memory("smaps")), lambda: self.open(self.of_memory("pagemap")))

    def touched_sizes(self, ranges: Iterable[tuple[int, int]]) -> list[int]:
        """The bytes that the process has touched in each of these ranges of pages."""
        from stillframe.attach.process.touched import by_pagemap

        pagemap = Descriptor(self.open(self.of_memory("pagemap")))
        return [sum(high - low for low, high in by_pagemap(pagemap, start, end, end - start)) for start, end in ranges]

    def working_directory(self) -> str:
        """As the process itself would name it. Raises only OSError."""
        root, directory = (os.readlink(f"/proc/self/fd/{each}") for each in map(self.locate, ("root", "cwd")))
        return directory.removeprefix(root.rstrip("/")) or "/"

    def open_file(self, path: str) -> Descriptor:
        return open_beneath(self.locate("root"), path)

    def list_directory(self, path: str) -> list[str]:
        return list_beneath(self.locate("root"), path)

    def open_mapped(self, mapping: Mapping) -> Descriptor:
        """`map_files` and `exe` lead to the very file, even a deleted one. The first needs CAP_CHECKPOINT_RESTORE."""
        with suppress(OSError):
            link = f"map_files/{mapping.start:x}-{mapping.end:x}"
            if os.readlink(link, dir_fd=self.descriptor) == mapping.path:
                return reopen_regular(Descriptor(os.open(link, os.O_PATH, dir_fd=self.descriptor)), mapping.path)
        with suppress(OSError, AttachError):
            if self.executable() == mapping.path:
                return reopen_regular(self.locate("exe"), mapping.path)
        # After a chroot, the kernel still shows us the paths of the process's files with that directory before them.
        root = self.locate("root")
        prefix = os.readlink(f"/proc/self/fd/{root}").rstrip("/") + "/"
        return open_beneath(root, mapping.path.removesuffix(DELETED).removeprefix(prefix))

    def locate(self, link: str) -> Descriptor:
        """What a link such as `root` leads to, without opening it. Raises only OSError."""
        try:
            return Descriptor(os.open(self.of_memory(link), os.O_PATH, dir_fd=self.descriptor))
        except AttachError as error:
            raise OSError(str(error)) from None
