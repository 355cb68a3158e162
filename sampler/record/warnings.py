"""Warns the user of what keeps a session from sampling its processes fully."""

import time
from contextlib import suppress

from stillframe.attach.errors import AttachError
from stillframe.attach.helper.client import Notify
from stillframe.attach.process.procfs import Process
from stillframe.sampler.record.options import Options

_EXIT_GRACE = 0.3  # seconds
_MAX_LISTED_PIDS = 5


class Warnings:
    def __init__(self, options: Options, warn: Notify, helper_pid: int) -> None:
        self._options, self._warn, self._helper_pid = options, warn, helper_pid
        self._given: set[tuple[str, int]] = set()  # by kind and PID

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
