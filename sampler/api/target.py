"""`Target`, which reads a process once: what its threads are doing, and what it has loaded."""

import copy
import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from stillframe.attach.cpython.modules import Modules
from stillframe.attach.helper.client import Helper, Notify
from stillframe.attach.helper.wire import Settings
from stillframe.attach.labels.resolve import START_LABELS
from stillframe.attach.native.machine import is_supported
from stillframe.attach.target.attaching import (
    attach_to,
    obstacle_to_reading_sleepers,
    open_process,
    python_descendants,
)
from stillframe.attach.target.dump import Activity, Look, arranged, look
from stillframe.attach.target.hangs import proven_deadlocks, with_times_waited
from stillframe.sampler.model.data import Library
from stillframe.sampler.record import options
from stillframe.sampler.sources.libraries import libraries_of


class Dump(NamedTuple):
    pid: int
    python: str  # the interpreter's version; empty for a core in which Python's state cannot be read
    free_threaded: bool
    threads: list[Activity]  # the main one first
    tasks: list[Activity]  # suspended tasks and parked greenlets, with the feature `tasks`
    deadlocks: Sequence[list[int]] = ()  # each has threads' ids; one waits for the next, and the last for the first


class Target:
    """A running process. The object keeps referring to this process, even if its PID is reused later."""

    def __init__(self, pid: int) -> None:
        self._process = open_process(options.checked_pid(pid))
        self._is_descendant = False

    @property
    def pid(self) -> int:
        return self._process.pid

    def descendants(self) -> list["Target"]:
        """A Target for each descendant that runs Python just now."""
        found = []
        for runtime in python_descendants(self.pid):
            found.append(copy.copy(self))
            found[-1]._process, found[-1]._is_descendant = runtime.process, True
        return found

    @property
    def supported_features(self) -> frozenset[str]:
        """The features that can give something just now. `tasks` needs asyncio or greenlet to have been imported."""
        runtime = attach_to(self._process, nonblocking=True)
        modules = Modules(runtime)
        modules.news()
        has_tasks = "_asyncio" in modules.loaded or "greenlet._greenlet" in modules.loaded
        has_labels = runtime.layout.thread_context is not None
        return frozenset(["labels", "auto_labels"] * has_labels + ["tasks"] * has_tasks + ["native"] * is_supported())

    @property
    def libraries(self) -> list[Library]:
        """The executable ranges of its program and shared libraries, by address."""
        return libraries_of(attach_to(self._process, nonblocking=True).process)

    def dump(
        self,
        *,
        features: Iterable[str] = options.DEFAULT_FEATURES,
        labels: options.LabelPaths = (),
        label_files: options.LabelFiles = (),
        locals: bool = False,
        nonblocking: bool = False,
        engine: str | None = None,
        on_warning: Notify | None = None,
        on_progress: Notify | None = None,
    ) -> Dump:
        """Every Python thread's stack and labels. `locals` adds frames' variables, which may be secrets."""
        wanted = options.checked_features(features)
        plans, chosen = options.label_plans(wanted, labels, label_files, START_LABELS), options.checked_engine(engine)
        warn, inform = options.listeners(on_warning, on_progress)
        runtime = attach_to(self._process, nonblocking)
        for warning in runtime.warnings:
            warn(warning)
        if obstacle := obstacle_to_reading_sleepers(self._process):
            warn(obstacle)
        settings = Settings(nonblocking=nonblocking, tasks="tasks" in wanted, locals=locals, native="native" in wanted)
        inform(f"engine: {chosen.capitalize()}")

        def take(settings: Settings) -> Look:
            if chosen == "python":
                from stillframe.attach import reference

                return reference.look(runtime, plans, settings, warn)
            with Helper(plans) as helper:
                return look(helper, runtime, settings, warn, self._is_descendant)

        began = time.monotonic()
        threads, tasks = arranged(take(settings), self._process, warn)
        threads = with_times_waited(self._process, threads, began)
        deadlocks = proven_deadlocks(self._process, threads, partial(take, Settings(nonblocking=nonblocking)))
        return Dump(self.pid, str(runtime.version), runtime.version.free_threaded, threads, tasks, deadlocks)
