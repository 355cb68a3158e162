"""Which perf event a name means, and whether this machine gives it."""

import ctypes
import errno
import os
import re
import signal
import struct
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from stillframe.attach.errors import AccessDenied, TornRead, Unsupported
from stillframe.attach.process.elf import Image
from stillframe.attach.process.memory import Descriptor, Snapshot
from stillframe.attach.process.procfs import Process

_HARDWARE, _SOFTWARE, _TRACEPOINT, _BREAKPOINT = 0, 1, 2, 5
_HARDWARE_COUNTERS = ("cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses")
_COUNTERS = {"page-faults": (_SOFTWARE, 2), "context-switches": (_SOFTWARE, 3)}  # perf_event_attr's type and config
_COUNTERS |= {name: (_HARDWARE, config) for config, name in enumerate(_HARDWARE_COUNTERS)}
_ALIASES = {"faults": "page-faults", "cs": "context-switches", "cpu-cycles": "cycles"}
_NEVER_RETURN = ("exit", "exit_group", "rt_sigreturn", "execve", "execveat")
_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
_FSOPEN, _FSCONFIG, _FSMOUNT, _FSCONFIG_CREATE = 430, 431, 432, 6
_REFUSALS = {errno.ENOSYS: "it has no perf events", errno.ENOSPC: "its debug registers are all in use"}
_NO_COUNTER = "it has no such counter, which is usual in a virtual machine"
_LIBC = ctypes.CDLL(None, use_errno=True)


class EventName(NamedTuple):
    kind: str  # a counter's name, `syscall` or `call`; or `app` for an application's event, which is no perf event
    library: str = ""
    name: str = ""

    def __str__(self) -> str:
        return ":".join(filter(None, self))


def parse_event(text: str) -> EventName:
    """Raises ValueError."""
    kind, _, rest = (part.strip() for part in text.partition(":"))
    kind = _ALIASES.get(kind := kind.lower().replace("_", "-"), kind)
    library, _, symbol = (part.strip() for part in rest.rpartition(":"))
    if kind in _COUNTERS and not rest:
        return EventName(kind)
    if kind == "syscall" and re.fullmatch(r"\w{1,64}", rest, re.ASCII):
        return EventName(kind, name=rest.lower())
    if kind == "call" and library and re.fullmatch(r"[!-~]{1,1024}", symbol):
        return EventName(kind, library, symbol)
    if kind == "app" and rest:
        return EventName(kind, name=rest)
    raise ValueError(
        f"{text!r} is not an event. Give syscall:NAME, call:LIB:SYMBOL, app:NAME, or {', '.join(_COUNTERS)}"
    )


class PerfEvent:
    def __init__(self, name: EventName, never_stop: bool, process: Process | None) -> None:
        """Raises AttachError if the event cannot be counted. Without a process, it is tried on our own."""
        self.name = name
        # A quiet event is attributed without SIGURG, which would wake a thread that has just gone to sleep.
        self._is_quiet = name.kind == "context-switches" or (name.kind == "syscall" and never_stop)
        if process and not never_stop and not self._is_quiet and _handles_sigurg(process):
            raise Unsupported(self.sigurg_problem(process.pid))
        if never_stop and not self._is_quiet:
            raise Unsupported(f"{name} can only be attributed by stopping its thread. Leave out --nonblocking.")
        if name.kind == "syscall":
            self._type, self._config = _TRACEPOINT, _tracepoint(name.name, "enter" if self._is_quiet else "exit")
        else:
            self._type, self._config = _COUNTERS.get(name.kind, (_BREAKPOINT, 0))
        self._is_user_only = name.kind not in ("syscall", "context-switches")
        self.problem: Unsupported | None = None  # why the breakpoint could not be placed in any process so far
        if self._type == _BREAKPOINT:
            self.problem = Unsupported(
                f"the target has no library {name.library} that exports {name.name}. "
                "See its libraries in /proc/PID/maps, and their symbols with `nm -D`."
            )
        facts = self.facts(process) if process else {}
        if process and self.problem:
            raise self.problem
        self._try(process.pid if process else 0, facts.get("event_address", id(self)))

    def sigurg_problem(self, pid: int) -> str:
        remedy = "--nonblocking attributes the calls that block" if self.name.kind == "syscall" else "Use `record`"
        return f"process {pid} handles SIGURG, which {self.name} needs for stopping its threads. {remedy} instead."

    def facts(self, process: Process) -> dict[str, int]:
        """What the helper needs to open the event. For a breakpoint, this is empty until its library is loaded."""
        address = self._address(process) if self._type == _BREAKPOINT else 0
        facts = {"type": self._type, "config": self._config, "address": address or 0, "is_known": 1}
        facts |= {"user_only": self._is_user_only, "is_quiet": self._is_quiet}
        return {} if address is None else {f"event_{key}": value for key, value in facts.items()}

    def _address(self, process: Process) -> int | None:
        wanted = re.compile(rf"(?:lib)?{re.escape(os.path.basename(self.name.library))}(?:$|[.-]|(?<=python)\d)")
        for mapping in process.file_starts():
            with suppress(TornRead):
                if wanted.match(os.path.basename(mapping.path)):
                    image = Image(Snapshot(process.memory()), mapping.start)
                    if obstacle := image.why_not_callable(self.name.name):
                        text = f"{self.name.name} {obstacle}, so no breakpoint can count it. Name another function."
                        self.problem = self.problem and Unsupported(text)
                    elif address := image.symbol(self.name.name):
                        self.problem = None
                        return address
        return None

    def _try(self, pid: int, address: int) -> None:
        flags = 1 | 0b1100000 * self._is_user_only  # disabled, and without the kernel and the hypervisor
        breakpoint = (4, address, 8) if self._type == _BREAKPOINT else (0, 0, 0)
        attributes = struct.pack("IIQQ16xQ4xIQQ", self._type, 72, self._config, 1 << 30, flags, *breakpoint)
        file = _LIBC.syscall(_PERF_EVENT_OPEN.get(os.uname().machine, -1), attributes, pid, -1, -1, ctypes.c_ulong(8))
        if file >= 0:
            return os.close(file)
        number = ctypes.get_errno()
        if number in (errno.EACCES, errno.EPERM):
            raise AccessDenied(
                f"the kernel does not let us count {self.name}. Run with sudo, add CAP_PERFMON (in Docker, "
                f"`--cap-add PERFMON`), or set kernel.perf_event_paranoid to {2 if self._is_user_only else 1}."
            )
        reason = _REFUSALS.get(number) or (_NO_COUNTER if self._type == _HARDWARE else os.strerror(number))
        raise Unsupported(f"this machine cannot count {self.name}: {reason}. Choose another event.")


def _handles_sigurg(process: Process) -> bool:
    return bool(int(process.status()["SigCgt"], 16) >> signal.SIGURG - 1 & 1)


def _tracepoint(call: str, end: str) -> int:
    if call in _NEVER_RETURN:
        raise Unsupported(f"{call} does not return to its caller, so it cannot be attributed. Name another call.")
    opener = partial(os.open, dir_fd=Descriptor(_open_tracepoints()))
    for name in call, f"new{call}", f"{call}64":  # the kernel's own names for stat and sendfile
        with suppress(FileNotFoundError), open(f"syscalls/sys_{end}_{name}/id", opener=opener) as file:
            return int(file.read())
    raise Unsupported(f"this kernel has no tracepoint for a system call {call}. Give a name as strace prints it.")


def _open_tracepoints() -> int:
    for path in "/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events":
        with suppress(OSError):
            return os.open(path, os.O_RDONLY)
    # With CAP_SYS_ADMIN we can mount tracefs ourselves. The mount is attached nowhere, and ends with its descriptor.
    context = Descriptor(_LIBC.syscall(_FSOPEN, b"tracefs", 1))
    _LIBC.syscall(_FSCONFIG, context, _FSCONFIG_CREATE, None, None, 0)
    try:
        return os.open("events", os.O_RDONLY, dir_fd=Descriptor(_LIBC.syscall(_FSMOUNT, context, 1, 0)))
    except OSError:
        raise AccessDenied(
            "a system call is counted by its tracepoint, and tracefs cannot be read here. "
            "Run with sudo, or with CAP_PERFMON and a readable /sys/kernel/tracing."
        ) from None
