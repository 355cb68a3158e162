"""`Profiler`, which samples processes in the background: its lifetime, its settings and its markers."""

import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

from stillframe.attach.cpython.limits import MAX_LABEL
from stillframe.attach.errors import TargetGone
from stillframe.attach.helper.client import Notify
from stillframe.attach.helper.wire import Mode
from stillframe.attach.process.procfs import cpu_time
from stillframe.sampler.api.extractor import Extractor, ToLabels
from stillframe.sampler.api.recording import Recording
from stillframe.sampler.api.target import Target
from stillframe.sampler.model.data import Library
from stillframe.sampler.model.times import MAX_DURATION, MIN_DURATION
from stillframe.sampler.record import limits, options
from stillframe.sampler.record.command import Command
from stillframe.sampler.record.recorder import OpenRecording
from stillframe.sampler.record.session import Session, Subject
from stillframe.sampler.record.worker import Worker

MAX_PAYLOAD = 64 << 10
_Result = TypeVar("_Result")


class Statistics(NamedTuple):
    """What a profiler has done since it started. Times are in nanoseconds."""

    taken: int = 0
    dropped: int = 0
    ticks: int = 0  # added up over processes
    gil_ticks: int = 0  # the ticks at which a sampled thread held the GIL
    held: int = 0  # the time for which threads were stopped
    cpu: int = 0  # the CPU time of the profiler's thread and its helper process
    buffered: int = 0  # the bytes in the buffer
    attachments: int = 0  # one for each process, and another after each exec
    refusals: int = 0  # processes that it was to follow, and could not read
    skipped_ticks: int = 0  # ticks left out because holds were longer than `max_hold`
    unsampled: int = 0  # the time for which no sample stands


class Profiler:
    """Samples a process in the background. docs/library.md explains each argument. Any thread may use it."""

    def __init__(
        self,
        pid: int | None = None,
        *,
        command: Sequence[str | os.PathLike[str]] | None = None,
        match: str | re.Pattern[str] | None = None,
        rate: float = 100,
        mode: str | None = None,
        event: str | None = None,
        every: int = 1,
        features: Iterable[str] = options.DEFAULT_FEATURES,
        labels: options.LabelPaths = (),
        label_files: options.LabelFiles = (),
        process_labels: Callable[[int], Mapping[str, str]] | None = None,
        threads: Iterable[str | int] | None = None,
        buffer: int = options.DEFAULT_BUFFER,
        duration: float | None = None,
        subprocesses: bool | None = None,
        nonblocking: bool = False,
        max_hold: float = 0.01,
        engine: str | None = None,
        on_warning: Notify | None = None,
        on_progress: Notify | None = None,
    ) -> None:
        if (pid is not None) + bool(command) + bool(match) != 1 or isinstance(command, str):
            raise ValueError("give either a PID, a command as a list of words, or a pattern to match")
        words = [os.fspath(word) for word in command or ()]
        self._subject: Subject = re.compile(match) if match else words if pid is None else options.checked_pid(pid)
        self._features = options.checked_features(features)
        tasks = "tasks" in self._features
        chosen = Mode[options.one_of("a mode", mode or ("wall" if tasks else "cpu"), ("cpu", "wall", "gil")).upper()]
        if tasks and chosen != Mode.WALL:
            raise ValueError("a suspended task uses no CPU and holds no GIL. Use the feature 'tasks' with mode='wall'")
        if event and (mode or tasks):
            raise ValueError("an event is sampled in place of a mode, and without tasks")
        if "native" in self._features and nonblocking and chosen != Mode.WALL:
            raise ValueError(limits.NATIVE_NEEDS_A_STOP)
        if options.checked_engine(engine) == "python":
            raise ValueError(limits.NO_PYTHON_SAMPLING)
        seconds = MIN_DURATION, MAX_DURATION, "seconds"
        self._options = options.Options(
            Mode.EVENTS if event else chosen,
            options.checked_rate(rate),
            options.label_plans(self._features, labels, label_files),
            tasks,
            "native" in self._features,
            options.thread_filter(threads),
            int(options.within("buffer", buffer, 0, 1 << 40, "bytes")),
            None if duration is None else options.within("duration", duration, *seconds),
            subprocesses,
            nonblocking,
            options.within("max_hold", max_hold, *seconds),
            process_labels,
            options.checked_event(event),
            int(options.within("every", every, 1, 1 << 40, "events")),
        )
        self._warn, self._inform = options.listeners(on_warning, on_progress)
        self._owner = os.getpid()
        self._lock = threading.RLock()  # held while waiting for the worker, so never taken by it
        self._worker: Worker | None = None
        self._last: Worker | None = None  # outlives `stop`, for the command's status
        self._extractor: Extractor | None = None

    def __enter__(self) -> Self:
        if not self._running():
            self.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Stops the recordings that are still active, and then the profiler."""
        if self._running():
            with self._exclusive():
                self._call(lambda session: session.recorder.close(*session.recorder.recordings), None)
                self.stop()

    def start(self) -> bool:
        """Attaches and begins to sample. Returns False if it runs already, paused or not."""
        with self._exclusive():
            attached = self._attach()
            self._call(lambda session: session.resume() if attached else _require_unended(session), None)
            return attached

    def stop(self) -> bool:
        """Detaches. Returns False, and does nothing, if it was not started or while a recording is active."""
        with self._exclusive():
            if not self._worker or self._worker.call(lambda session: bool(session.recorder.recordings)):
                return False
            worker, self._worker = self._worker, None
            worker.close()
            return True

    def pause(self) -> bool:
        """Leaves the target alone until `resume`. Returns False if it was not sampling."""
        return self._call(Session.pause, False)

    def resume(self) -> bool:
        """Samples again after `pause`. Returns False if it was not paused."""
        return self._call(Session.resume, False)

    def set_rate(self, rate: float) -> None:
        """Changes the rate without a break in sampling. Weights come from measured time, so they stay right."""
        self._options = self._options._replace(rate=options.checked_rate(rate))
        self._call(lambda session: session.set_rate(rate), None)

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until it samples no more, as when the target exits. Returns False if the time ran out first."""
        worker = self._running()
        return not worker or worker.not_sampling.wait(timeout)

    @property
    def is_active(self) -> bool:
        """True from `start` until `stop`, the target's exit or the end of the duration, even while paused."""
        worker = self._running()
        return bool(worker and not worker.session.has_ended)

    @property
    def is_paused(self) -> bool:
        worker = self._running()
        return bool(worker and not worker.session.has_ended and not worker.session.is_sampling)

    @property
    def error(self) -> Exception | None:
        """What ended the sampling, if a failure did. Recordings keep what they had."""
        return self._last.session.error if self._last else None

    @property
    def statistics(self) -> Statistics:
        """What the profiler has done so far. The counts can be a little over a second old."""
        return self._call(_statistics, Statistics())

    @property
    def pid(self) -> int | None:
        """The target's PID. It is None for a command that has not been launched yet, and always for `match`."""
        given = self._subject if isinstance(self._subject, int) else None
        return self._last.session.pid or None if self._last else given

    @property
    def pids(self) -> list[int]:
        """The Python processes that it follows just now."""
        return self._call(lambda session: sorted(each.pid for each in session.follower.python_processes), [])

    @property
    def command(self) -> Command | None:
        """The command that the profiler has started, if any."""
        return Command(self._last) if self._last and isinstance(self._subject, list) else None

    @property
    def features(self) -> frozenset[str]:
        """The features that were asked for."""
        return self._features

    @property
    def supported_features(self) -> frozenset[str]:
        """The features that can give something in this target just now."""
        return self._target().supported_features

    @property
    def libraries(self) -> list[Library]:
        return self._target().libraries

    def add_marker(
        self, name: str, payload: Mapping[str, Any] | None = None, *, start: int | None = None, end: int | None = None
    ) -> None:
        """Marks this instant, or the interval from `start` until `end` or now. Times come from time.monotonic_ns().

        To mark another instant, give it as both `start` and `end`. The payload is copied, and must be fit for JSON.
        """
        now = time.monotonic_ns()
        if not isinstance(name, str) or not all(isinstance(each, int | None) for each in (start, end)):
            raise TypeError("a marker's name is a str, and its times are ints from time.monotonic_ns()")
        last = now if end is None else end
        first = last if start is None else start
        if not 0 <= first <= last or last > now + 10**9 * MAX_DURATION:
            raise ValueError("a marker cannot end before it starts. Take both times from time.monotonic_ns()")
        text = json.dumps(dict(payload or {}), allow_nan=False)
        if len(name) > MAX_LABEL or len(text) > MAX_PAYLOAD:
            raise ValueError(f"a marker's name has at most {MAX_LABEL} characters, and its payload {MAX_PAYLOAD}")
        if worker := self._running():
            worker.post(lambda: worker.session.recorder.mark(name, first, last if last > first else None, text))

    def set_extractor(
        self,
        function: Callable[[Mapping[str, Any]], Any] | None,
        *,
        reads: Iterable[str] = (),
        labels: ToLabels | None = None,
    ) -> None:
        """From now on each sample's `context` is what `function` returns. None removes the extractor.

        `function` gets a mapping from each path in `reads` to a copy of its value. `labels` turns the result to labels.
        """
        extractor = Extractor(function, reads, labels, self._warn) if function else None
        with self._exclusive():
            self._extractor = extractor
            self._call(lambda session: session.set_extractor(extractor.plans if extractor else (), extractor), None)

    def start_recording(self, *, keep_totals: bool = False) -> Recording:
        """Starts or resumes sampling as needed. With `keep_totals`, samples that leave the buffer are kept as sums."""

        def begin(session: Session) -> OpenRecording:
            session.catch_up(write_off=True)
            _require_unended(session)
            session.resume()
            return session.recorder.open(session.caught_up_to, keep_totals)

        with self._exclusive():
            self._attach()
            assert self._worker
            return Recording(self, self._worker.call(begin))

    def _attach(self) -> bool:
        if self._worker:
            return False
        session = Session(self._subject, self._options, self._warn, self._inform)
        if self._extractor:
            session.set_extractor(self._extractor.plans, self._extractor)
        self._worker = self._last = Worker(session)
        return True

    def _running(self) -> Worker | None:
        return self._worker if os.getpid() == self._owner else None

    def _exclusive(self) -> threading.RLock:
        if os.getpid() != self._owner:
            raise RuntimeError("this profiler belongs to the process that made it. Make a new one after a fork")
        if self._last and self._last.is_current:
            raise RuntimeError("an extractor or a listener runs on the profiler's thread, and may only add markers")
        return self._lock

    def _call(self, function: Callable[[Session], _Result], otherwise: _Result) -> _Result:
        with self._exclusive():
            return self._worker.call(function) if self._worker else otherwise

    def _target(self) -> Target:
        pids = self.pids
        if not (pid := pids[0] if pids and self.pid not in pids else self.pid):
            raise RuntimeError("there is no process yet. Start the profiler first, and wait for one")
        return Target(pid)


def _require_unended(session: Session) -> None:
    if session.has_ended:
        raise session.failure or TargetGone(
            f"the sampling of process {session.pid} has ended, with the process or the duration. "
            "Stop the profiler before you start it again."
        )


def _statistics(session: Session) -> Statistics:
    tally, cpu = session.recorder.tally, time.thread_time_ns() + cpu_time(session.helper_pid)
    follower = session.follower
    counts = tally.taken, tally.drops.total(), tally.ticks, tally.gil_ticks
    followed, missing = (follower.attachments, follower.refusals), (tally.skipped_ticks, tally.unsampled.total())
    return Statistics(*counts, tally.held, cpu, session.recorder.ring.size, *followed, *missing)
