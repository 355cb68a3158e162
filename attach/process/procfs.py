"""A process as /proc shows it."""

import os
import time
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from stillframe.attach.errors import AccessDenied, OutOfDescriptors, TargetGone

_NAME, STATE, _FLAGS, _THREADS, _STACK_START = 2, 3, 9, 20, 28  # fields of `stat`
_NO_EXEC_SINCE_FORK = 0x40
INEXACT_SCHEDULER = "this kernel has no /proc/PID/sched, so shares can be off for work that comes in bursts under 1 ms"


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    path: str
    is_executable: bool


class Stat(NamedTuple):
    name: str
    state: str
    threads: int
    stack_start: int  # differs after an exec; 0 where we have no access
    is_fork: bool  # with no exec since


def has_exact_scheduler() -> bool:
    """attach/walk/scheduler.h says what the helper needs of it."""
    return os.path.exists("/proc/self/sched")


@cache
def has_full_stat() -> bool:
    """In gVisor's `stat` the flags, the start of the stack and the exit status are always 0."""
    return bool(Process(os.getpid()).stat().stack_start)


def cpu_time(pid: int) -> int:
    """Of all its threads, in nanoseconds; 0 once it is gone."""
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)  # as clock_getcpuclockid makes it
    except OSError:
        return 0


class Process:
    """One process for good: once it has ended this stays ended, whoever gets its PID."""

    descriptor = -1  # of its directory

    def __init__(self, pid: int) -> None:
        self.pid = pid
        try:
            self.descriptor = os.open(f"/proc/{pid}", os.O_RDONLY | os.O_DIRECTORY)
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

    def __del__(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)

    def _failure(self, error: OSError) -> Exception:
        if isinstance(error, PermissionError):
            return AccessDenied(f"cannot read process {self.pid}")
        return OutOfDescriptors() if error.errno in OutOfDescriptors.NUMBERS else self.gone()

    def gone(self) -> TargetGone:
        return TargetGone(f"process {self.pid} has exited. Give the PID of one that is running.")

    def open(self, name: str, flags: int = os.O_RDONLY) -> int:
        try:
            return os.open(name, flags, dir_fd=self.descriptor)
        except OSError as error:
            raise self._failure(error) from None

    def living_thread(self) -> int:
        """The main thread or, once that has ended, another. Only a living one leads to the process's memory."""
        if (stat := self.stat()).state == "Z" and stat.threads > 1:
            return next((tid for tid in self.tids() if tid != self.pid), self.pid)
        return self.pid

    def of_memory(self, name: str) -> str:
        """The name by which to open a file such as `maps` or `mem`."""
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
        return Stat(fields[_NAME], fields[STATE], threads, stack_start, bool(flags & _NO_EXEC_SINCE_FORK))

    def stat_fields(self, name: str) -> list[str]:
        """Of that `stat` file, each at the number that proc(5) gives it."""
        head, _, tail = self.read(name).rpartition(")")
        pid, _, command = head.partition(" (")
        return ["", pid, command, *tail.split()]

    def status(self, tid: int | None = None) -> dict[str, str]:
        lines = self.read(f"task/{tid or self.pid}/status").split("\n")
        return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}

    def is_alive(self) -> bool:
        """A thread that calls exec ends the main thread and takes its place, and one look can fall between."""
        for _ in range(2):
            with suppress(TargetGone):
                if (stat := self.stat()).state not in "ZX" or stat.threads > 1:
                    return True
        return False

    def is_namespaced(self) -> bool:
        return len(self.status().get("NSpid", "").split()) > 1

    def tids(self) -> list[int]:
        directory = self.open("task")
        try:
            return [int(name) for name in os.listdir(directory)]
        except OSError as error:
            raise self._failure(error) from None
        finally:
            os.close(directory)

    def tids_by_inner_id(self) -> dict[int, int]:
        """Our id for each thread, by the id that it has in its own PID namespace."""
        if not self.is_namespaced():
            return {tid: tid for tid in self.tids()}
        found = {}
        for tid in self.tids():
            try:
                found[int(self.status(tid)["NSpid"].split()[-1])] = tid
            except TargetGone:
                continue
        return found

    def file_mappings(self) -> list[Mapping]:
        rows = (line.split(None, 5) for line in self.read(self.of_memory("maps")).split("\n"))
        return [
            Mapping(
                int(row[0].partition("-")[0], 16),
                int(row[0].partition("-")[2], 16),
                int(row[2], 16),
                row[5],
                "x" in row[1],
            )
            for row in rows
            if len(row) == 6 and row[5].startswith("/") and row[1].startswith("r")
        ]
