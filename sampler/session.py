"""One recording, from the attach to the finished profile."""

import errno
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from attach.errors import AttachError, NotPython, TargetGone
from attach.events import Batch, Event, Exited, Finished, Launched, Lost
from attach.helper import Engine, Helper, HelperDied, Notify
from attach.plans import Plan
from attach.procfs import Process
from attach.target import attach_to, open_process
from attach.wire import Drop, Mode, Settings
from sampler import __version__
from sampler.follow import Follower
from sampler.model import Profile
from sampler.sources.labels import OTHER
from sampler.sources.ticks import TickSource

_LAUNCHER_PATIENCE = 0.05  # seconds without an interpreter, after which a command counts as a launcher
_FINISH_PATIENCE = 5.0


class Options(NamedTuple):
    mode: Mode = Mode.CPU
    rate: float = 100
    duration: float | None = None
    plans: Sequence[Plan] = ()
    nonblocking: bool = False
    max_hold: float = 0.01
    subprocesses: bool = False
    engine: Engine | None = None
    tasks: bool = False


class LaunchError(AttachError):
    def __init__(self, program: str, number: int) -> None:
        remedy = f"Try `-- python {program}`" if program.endswith(".py") else "Check the command after `--`"
        super().__init__(f"cannot run {program}: {os.strerror(number)}. {remedy}.")
        self.status = 127 if number == errno.ENOENT else 126  # as a shell has it


class Session:
    """Call `step` until `is_finished`, or end it early with `finish`."""

    def __init__(self, subject: int | Sequence[str], options: Options, warn: Notify, inform: Notify) -> None:
        """Starts to sample the process with this PID, or this command."""
        self.is_finished = False
        self.command_status: int | None = None
        self.failure: HelperDied | None = None
        self._options, self._warn = options, warn
        self._command = () if isinstance(subject, int) else subject
        self._source = TickSource(options.mode, round(1e9 / options.rate))
        self.tally = self._source.tally
        self._warned: set[tuple[str, int]] = set()
        self._launched: tuple[int, float] | None = None

        process = runtime = None
        if isinstance(subject, int):
            process = open_process(subject)
            try:
                runtime = attach_to(process, options.nonblocking)
            except NotPython:
                if not options.subprocesses:
                    raise
        self._helper = Helper(options.engine, options.plans, warn, self._command)
        self._follower = Follower(self._helper, options.tasks, warn, inform)
        inform(f"engine: {'C' if self._helper.engine == 'c' else 'Python'}")
        if runtime:
            self._follower.add(runtime)
        elif process:
            self._follower.watch(process)
        if process and options.subprocesses:
            self._follower.watch_family(process.pid)

        self._source.profile.start_time, self._start = time.time_ns(), time.monotonic_ns()
        self._end = self._start
        self._helper.start(
            Settings(
                options.mode,
                self._source.profile.period,
                round(1e9 * (options.duration or 0)),
                round(1e9 * options.max_hold),
                options.nonblocking,
                tasks=options.tasks,
            )
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._helper.__exit__()

    @property
    def elapsed(self) -> float:
        return (time.monotonic_ns() - self._start) / 1e9

    @property
    def found_python(self) -> bool:
        return self._follower.ever_attached

    @property
    def command_is_running(self) -> bool:
        return bool(self._command) and self.command_status is None and not self.failure

    def signal_command(self, number: int) -> None:
        self._helper.signal_command(number)

    def step(self, timeout: float, wake: int | None = None) -> None:
        """Waits for news up to `timeout` seconds, or until the descriptor `wake` is readable."""
        if not self.is_finished:
            self._follow_launcher()
            timeout = min(timeout, self._follower.poll())
            if not self.command_is_running and (self._command or self._follower.is_idle):
                self.finish()
                return
        self._receive(timeout, wake)

    def finish(self) -> None:
        self._helper.finish()
        patience = time.monotonic() + _FINISH_PATIENCE
        while not self.is_finished and time.monotonic() < patience:
            if self._receive(0.1):
                patience = time.monotonic() + _FINISH_PATIENCE
        self.is_finished = True

    def profile(self) -> Profile:
        profile = self._source.profile
        profile.duration = self._end - self._start
        how = f"stillframe {__version__}, {self._options.mode.name.lower()} mode"
        unstopped = self._options.nonblocking or any(kind == "holds" for kind, _ in self._warned)
        profile.comments = [
            how + ", read without stops" * unstopped,
            *self.tally.describe(self._options.rate),
        ]
        if folded := self._source.labels.folded_keys:
            profile.comments.append(f"labels: too many, so later values are {OTHER} for {', '.join(sorted(folded))}")
        return profile

    def _receive(self, timeout: float, wake: int | None = None) -> bool:
        try:
            events = self._helper.receive(timeout, wake)
        except HelperDied as failure:
            self.failure, self.is_finished = failure, True
            return False
        for event in events:
            self._handle(event)
        return bool(events)

    def _handle(self, event: Event) -> None:
        match event:
            case Batch():
                process = self._follower.runtimes[event.target].process
                self._source.add(event, process.pid if self._follower.follows_family else None)
                self._end = max(self._end, event.end)
                self._warn_of_trouble(event, process)
            case Lost(target):
                self._source.forget(target)
                self._follower.lose(target)
            case Launched(pid, error):
                if error:
                    raise LaunchError(self._command[0], error)
                self._launched = pid, time.monotonic()
                with suppress(TargetGone):
                    self._follower.watch(Process(pid))
                if self._options.subprocesses:
                    self._follower.watch_family(pid)
            case Exited(status):
                self.command_status = status
            case Finished():
                self.is_finished = True

    def _follow_launcher(self) -> None:
        """A shell or `uv run` is of no interest itself: the user means the Python that it starts."""
        if self._launched and not self.found_python and not self._follower.follows_family:
            pid, at = self._launched
            if time.monotonic() > at + _LAUNCHER_PATIENCE:
                self._follower.watch_family(pid)

    def _warn_of_trouble(self, batch: Batch, process: Process) -> None:
        if batch.stops_given_up:
            self._warn_once(
                "holds",
                process,
                f"stops of process {process.pid} keep lasting over {1000 * self._options.max_hold:g} ms "
                "(--max-hold), so it is now read without stopping it, as with --nonblocking. "
                "`stillframe doctor` shows whether our CPU is limited.",
            )
        refused = next((sample.tid for sample in batch.samples if sample.drop == Drop.REFUSED), None)
        if refused and ("tracer", process.pid) not in self._warned:
            from attach.diagnosis import tracer_of

            tracer = tracer_of(process, refused)
            if tracer and not tracer.endswith(f"(PID {self._helper.pid})"):
                text = f"process {process.pid} is being traced by {tracer}: samples are dropped until it lets go"
                self._warn_once("tracer", process, text)

    def _warn_once(self, kind: str, process: Process, text: str) -> None:
        if (kind, process.pid) not in self._warned:
            self._warned.add((kind, process.pid))
            self._warn(text)
