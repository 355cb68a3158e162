"""One attachment: a helper, the processes that it follows, and their samples on the way to a recorder."""

import re
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from attach.errors import AttachError, LaunchError, NotPython, TargetGone, Unsupported
from attach.events import Batch, Event, Exited, Finished, Flushed, Labels, Launched, Lost
from attach.helper import Helper, HelperDied, Notify
from attach.plans import Plan
from attach.procfs import Process
from attach.target import attach_to, open_process
from attach.wire import Drop, Settings
from sampler import __version__
from sampler.follow import Follower, libraries_of
from sampler.model import Library, ProfileData
from sampler.options import Options
from sampler.recorder import Recorder
from sampler.sources.ticks import Extract, TickSource
from sampler.strings import StringStore

_LAUNCHER_PATIENCE = 0.05  # seconds without an interpreter, after which a command counts as a launcher
_ANSWER_PATIENCE = 5.0

Subject = int | list[str] | re.Pattern[str]


def _source_for(options: Options) -> TickSource:
    if not options.event:
        return TickSource(options.mode, options.threads)
    from sampler.sources.events import EventSource

    return EventSource(str(options.event), options.threads)


def _describe(options: Options, by_target: dict[int, Labels], warn: Notify, target: int, pid: int) -> None:
    """At once, as the process may be gone by the time of its first samples."""
    try:
        labels = options.process_labels(pid) if options.process_labels else {}
        by_target[target] = tuple((str(key), str(value)) for key, value in labels.items())
    except Exception as error:
        warn(f"process_labels raised {error!r} for process {pid}, which gets none")


class Session:
    """It starts paused. One thread at a time may use it, and calls `step` for as long as it lasts."""

    def __init__(self, subject: Subject, options: Options, warn: Notify, inform: Notify) -> None:
        """Attaches to the process with this PID, starts this command, or looks for command lines like this."""
        self.options, self._warn = options, warn
        self.is_sampling = self.has_ended = False
        self.caught_up_to = 0  # every sample before this time has been taken, and no later one
        self.pid = 0
        self.command_status: int | None = None
        self.failure: Exception | None = None
        self._problem: Exception | None = None  # that ended the sampling of one process, while we go on
        self._command = subject if isinstance(subject, list) else []
        self._source = _source_for(options)
        blank = ProfileData(self._source.value_types, options.every if options.event else options.period)
        blank.main = self._source.main
        self.recorder = Recorder(blank, options.buffer, counts_events=bool(options.event))
        self._warned: set[tuple[str, int]] = set()
        self._gave_up_stops = False
        self._launched_at = 0.0
        self._libraries: list[Library] = []
        self._batches = 0
        self._period = options.period
        self._process_labels: dict[int, Labels] = {}
        self._events: deque[Event] = deque()
        self._deadline = self._unanswered = 0

        process = runtime = None
        if isinstance(subject, int):
            process = open_process(subject)
            self.pid = process.pid
            try:
                runtime = attach_to(process, options.nonblocking)
            except NotPython:
                if not options.subprocesses:
                    raise
        self._event = None
        if options.event:
            from attach.perf import PerfEvent

            self._event = PerfEvent(options.event, options.nonblocking, runtime and runtime.process)
        self.code_strings = StringStore()
        self._helper = Helper(
            "c" if options.event else options.engine, options.plans, warn, self._command, self.code_strings
        )
        try:
            self.follower = Follower(
                self._helper,
                options.tasks,
                warn,
                inform,
                partial(_describe, options, self._process_labels, warn),
                self._event,
            )
            inform(self._helper.description)
            if runtime:
                self.follower.add(runtime)
            elif process:
                self.follower.watch(process)
            elif isinstance(subject, re.Pattern):
                self.follower.search(subject, options.subprocesses)
            elif not self._await(lambda: bool(self.pid)):
                raise self.failure or AssertionError
            if options.subprocesses and self.pid:
                self.follower.watch_family(self.pid)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._helper.close()

    @property
    def command_is_running(self) -> bool:
        return bool(self._command) and self.command_status is None and not self.failure

    @property
    def error(self) -> Exception | None:
        return self.failure or self._problem or (self._event.problem if self._event and not self.is_sampling else None)

    @property
    def helper_pid(self) -> int:
        return self._helper.pid

    @property
    def description(self) -> str:
        if self.options.event:
            return f"stillframe {__version__}, event {self.options.event}"
        unstopped = self.options.nonblocking or self._gave_up_stops
        return f"stillframe {__version__}, {self.options.mode.name.lower()} mode" + ", read without stops" * unstopped

    def libraries(self) -> list[Library]:
        """Those of the first process, for formats with a timeline: as they are, or were when last seen."""
        if self.is_sampling and self.options.buffer and self.follower.runtimes:
            with suppress(AttachError):
                self._libraries = libraries_of(next(iter(self.follower.runtimes.values())).process) or self._libraries
        return self._libraries

    def signal_command(self, number: int) -> None:
        self._helper.signal_command(number)

    def set_extractor(self, plans: Sequence[Plan], extract: Extract | None) -> None:
        """Samples that were read by the old plans go to the old extractor."""
        was_sampling = self.pause()
        self._helper.set_copies(plans)
        self._source.extract = extract
        if was_sampling:
            self.resume()

    def set_rate(self, rate: float) -> None:
        self._period = round(1e9 / rate)
        self._helper.set_period(self._period)

    def resume(self) -> bool:
        if self.is_sampling or self.has_ended:
            return False
        options, now = self.options, time.monotonic_ns()
        if options.duration and not self._deadline:
            self._deadline = now + round(1e9 * options.duration)
        self.follower.poll()
        self.is_sampling, self.caught_up_to = True, now
        duration, max_hold = self._deadline and max(self._deadline - now, 1), round(1e9 * options.max_hold)
        self._helper.start(
            Settings(
                options.mode,
                self._period,
                duration,
                max_hold,
                options.nonblocking,
                tasks=options.tasks,
                every=options.every,
            )
        )
        return True

    def pause(self) -> bool:
        """Takes the last samples. From then on the targets are not touched."""
        if not self.is_sampling:
            return False
        self._helper.finish()
        self._await(lambda: not self.is_sampling)
        return True

    def catch_up(self) -> None:
        """Takes the samples that the helper has, without a break in sampling."""
        if self.is_sampling:
            self._unanswered += 1
            self._helper.flush()
            self._await(lambda: not self._unanswered)

    def step(self, wake: int) -> None:
        """Waits for news, or until the descriptor `wake` is readable."""
        timeout = 3600.0
        if self.is_sampling:
            self._follow_launcher()
            timeout = self.follower.poll()
            if not self.command_is_running and (self._command or self.follower.is_idle):
                self.pause()
                self.has_ended = True
                return
        self._receive(timeout, wake)

    def fail(self, failure: Exception) -> None:
        """What was sampled so far can still be read."""
        self.caught_up_to = time.monotonic_ns() if self.is_sampling else self.caught_up_to
        self.failure, self.is_sampling, self.has_ended = failure, False, True
        self._events.clear()
        self.close()

    def _await(self, is_answered: Callable[[], bool]) -> bool:
        silences = 0  # counted, not timed: we may be suspended meanwhile
        while not is_answered() and not self.failure:
            silences = 0 if self._receive(_ANSWER_PATIENCE / 50) else silences + 1
            if silences == 50:
                self.fail(HelperDied("stillframe's helper process does not answer. Check that nothing has stopped it."))
        return not self.failure

    def _receive(self, timeout: float, wake: int | None = None) -> bool:
        """Stops at an answer, so that whoever waits for it sees no later sample."""
        try:
            self._events += () if self._events else self._helper.receive(timeout, wake)
        except HelperDied as failure:
            self.fail(failure)
        has_news = bool(self._events)
        while self._events:
            self._handle(event := self._events.popleft())
            if isinstance(event, Flushed):
                break
        return has_news

    def _handle(self, event: Event) -> None:
        match event:
            case Batch():
                process = self.follower.runtimes[event.target].process
                labels = self._labels_of(event.target)
                self.recorder.take(event, self._source.weigh(event, labels, self.caught_up_to))
                self._warn_of_trouble(event, process)
                self._batches += 1
                if self._batches.bit_count() == 1:  # ever more seldom, as a process loads most of them early
                    self.libraries()
            case Lost(target):
                self._source.forget(target)
                self._process_labels.pop(target, None)
                pid = self.follower.runtimes[target].process.pid
                self._warned -= {("holds", pid), ("tracer", pid)}
                self.follower.lose(target)
            case Launched(pid, error):
                if error:
                    raise LaunchError(self._command[0], error)
                self.pid, self._launched_at = pid, time.monotonic()
                with suppress(TargetGone):
                    self.follower.watch(Process(pid))
            case Exited(status):
                self.command_status = status
            case Flushed(at):
                self._unanswered -= 1
                self.caught_up_to = at if self.is_sampling else self.caught_up_to
            case Finished(at):
                self._source.forget_all()
                self.is_sampling, self.caught_up_to = False, at
                self.has_ended |= 0 < self._deadline <= at

    def _labels_of(self, target: int) -> Labels:
        pid = (("pid", str(self.follower.runtimes[target].process.pid)),) * self.follower.follows_family
        return pid + self._process_labels.get(target, ())

    def _follow_launcher(self) -> None:
        """A shell or `uv run` is of no interest itself: the user means the Python that it starts."""
        waiting = self._command and not self.follower.attachments and not self.follower.follows_family
        if waiting and time.monotonic() > self._launched_at + _LAUNCHER_PATIENCE:
            self.follower.watch_family(self.pid)

    def _warn_of_trouble(self, batch: Batch, process: Process) -> None:
        if self._event and batch.stops_given_up:
            self._problem = Unsupported(self._event.sigurg_problem(process.pid))
        elif self._event and any(each.drop == Drop.REFUSED for each in batch.samples):
            text = f"a thread of process {process.pid} could not be traced or given a counter, and is left out"
            self._warn_once("tracer", process, text)
        elif batch.stops_given_up:
            self._gave_up_stops = True
            self._warn_once(
                "holds",
                process,
                f"stops of process {process.pid} keep lasting over {1000 * self.options.max_hold:g} ms "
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
