"""`Core`, which reads a core file as `Target` reads a running process."""

import os
from collections.abc import Iterable

from stillframe.attach.helper.client import Notify
from stillframe.attach.helper.wire import Settings
from stillframe.attach.process.core.process import CoreProcess
from stillframe.attach.process.core.signals import Signal
from stillframe.attach.reference.core import look
from stillframe.attach.target.dump import arranged
from stillframe.attach.target.hangs import cycles_among
from stillframe.sampler.api.target import Dump
from stillframe.sampler.record import options


class Core:
    """A core that the kernel or gcore wrote. Its binaries are looked for beneath `sysroot`, or else on this machine."""

    def __init__(self, path: str | os.PathLike[str], sysroot: str | os.PathLike[str] | None = None) -> None:
        self._process = CoreProcess(os.fspath(path), None if sysroot is None else os.fspath(sysroot))

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def signal(self) -> Signal | None:
        """The one that killed the process. A core from gcore has none."""
        return self._process.signal

    @property
    def is_cut_off(self) -> bool:
        return self._process.file.is_cut_off

    def dump(
        self,
        *,
        features: Iterable[str] = options.DEFAULT_FEATURES,
        labels: options.LabelPaths = (),
        label_files: options.LabelFiles = (),
        locals: bool = False,
        on_warning: Notify | None = None,
    ) -> Dump:
        """Like `Target.dump`, with the thread that took the signal first. A core has no clock, so it gives no times."""
        wanted, (warn, _) = options.checked_features(features), options.listeners(on_warning, None)
        settings = Settings(tasks="tasks" in wanted, locals=locals, native="native" in wanted)
        runtime, found = look(self._process, options.label_plans(wanted, labels, label_files), settings, warn)
        threads, tasks = arranged(found, self._process, warn)
        threads.sort(key=lambda thread: not (self.signal and thread.id == self.signal.thread))
        version = runtime.version if runtime else None
        deadlocks = cycles_among(threads)  # a core is one instant, so it needs no second pass
        return Dump(self.pid, str(version or ""), bool(version and version.free_threaded), threads, tasks, deadlocks)
