"""Warns the user of what keeps a session from sampling its processes fully."""

import math
import time
from contextlib import suppress

from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.errors import AttachError
from stillframe.attach.helper.client import Notify
from stillframe.attach.labels.versions import warnings_of_misfits
from stillframe.attach.process.procfs import Process
from stillframe.sampler.record.options import Options

_EXIT_GRACE = 0.3  # seconds
_MISFIT_GRACE = 3.0  # seconds; a library that has just been imported may not give its labels at once
_MAX_LISTED_PIDS = 5


class Warnings:
    def __init__(self, options: Options, warn: Notify, helper_pid: int) -> None:
        self._options, self._warn, self._helper_pid = options, warn, helper_pid
        self._given: set[tuple[str, int]] = set()  # by kind and PID
        self._misread_since: dict[str, float] = {}  # by library; infinite once it has been warned of

    def once(self, kind: str, pid: int, text: str) -> None:
        if (kind, pid) not in self._given:
            self._given.add((kind, pid))
            self._warn(text)

    def forget(self, pid: int) -> None:
        self._given -= {("holds", pid), ("tracer", pid)}

    def long_holds(self, pid: int) -> None:
        text = (
            f"holds of process {pid} keep lasting over {1000 * self._options.max_hold:g} ms (--max-hold), so it "
            "is sampled less often until they are short again. `stillframe doctor` shows if our CPU is limited."
        )
        self.once("holds", pid, text)

    def misread_libraries(self, misread: set[tuple[str, str]], runtimes: list[Runtime], is_last: bool = False) -> None:
        """Gives each library one warning, which names all the labels that it has failed to give."""
        now, since = time.monotonic(), self._misread_since
        due = {name for name, _ in misread if since.setdefault(name, now) <= now - _MISFIT_GRACE * (not is_last)}
        since |= dict.fromkeys(due, math.inf)
        for warning in warnings_of_misfits({each for each in misread if each[0] in due}, self._options.plans, runtimes):
            self._warn(warning)

    def refused_stop(self, pid: int, tid: int, process: Process | None) -> None:
        if self._options.event:
            text = f"a thread of process {pid} could not be traced or given a counter, and is left out"
            self.once("tracer", pid, text)
        elif process and ("tracer", pid) not in self._given:
            from stillframe.attach.process.diagnosis import tracer_of

            tracer = tracer_of(process, tid)
            if tracer and not tracer.endswith(f"(PID {self._helper_pid})"):
                text = f"process {pid} is being traced by {tracer}: samples are dropped until it lets go"
                self.once("tracer", pid, text)

    def survivors(self, root_pid: int, alive: list[Process]) -> None:
        """Waits a moment first, since some, such as multiprocessing's own helpers, exit as soon as their parent has."""
        deadline = time.monotonic() + _EXIT_GRACE
        with suppress(AttachError):
            while (alive := [each for each in alive if each.is_alive()]) and time.monotonic() < deadline:
                time.sleep(0.01)
            if alive:
                pids = ", ".join(str(each.pid) for each in alive[:_MAX_LISTED_PIDS])
                more = " and more" if len(alive) > _MAX_LISTED_PIDS else ""
                self._warn(
                    f"process {root_pid} has ended, and the recording with it, but Python processes that it started "
                    f"still run: {pids}{more}. With --subprocesses a recording goes on until they end."
                )
