"""One attachment: a helper, the processes that it follows, and their samples on the way to a recorder."""

import re
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from stillframe.attach.errors import AttachError, LaunchError, NotPython, OutOfDescriptors, TargetGone, Unsupported
from stillframe.attach.helper.client import Helper, HelperDied, Notify
from stillframe.attach.helper.messages import (
    Batch,
    Ended,
    Exited,
    Failed,
    Finished,
    Flushed,
    Found,
    Launched,
    Lost,
    Message,
    Named,
    Round,
)
from stillframe.attach.helper.wire import Drop, Settings
from stillframe.attach.labels.plans import Plan
from stillframe.attach.process.endings import Ending
from stillframe.attach.process.procfs import Process, has_exact_scheduler
from stillframe.attach.target.attaching import attach_to, open_process, python_descendants
from stillframe.sampler import __version__
from stillframe.sampler.model.data import Library, ProfileData
from stillframe.sampler.model.facts import Method
from stillframe.sampler.model.strings import StringStore
from stillframe.sampler.record.command import ENDING_SIGNALS
from stillframe.sampler.record.follow import Follower, Member, libraries_of
from stillframe.sampler.record.options import Options
from stillframe.sampler.record.recorder import Recorder, Span
from stillframe.sampler.sources.origin import Gap
from stillframe.sampler.sources.ticks import Extract, TickSource

_LAUNCHER_PATIENCE = 0.05  # seconds without an interpreter, after which a command counts as a launcher
_ANSWER_PATIENCE = 5.0
_ENDING_PATIENCE = 0.3
_SHORT_ROUND = 200_000_000
_NEGLIGIBLE = 0.01  # of a run
_NAMED_PIDS = 5
_MAX_LATE_NAMES = 10_000
_LATE_NAME_MARGIN = 5_000_000_000  # for samples with the stand-in that are still on their way
LEFT_OUT = "process {} has Python descendants, whose events are left out. --subprocesses includes them."

Subject = int | list[str] | re.Pattern[str]


def _source_for(options: Options) -> TickSource:
    if not options.event:
        return TickSource(options.mode, options.threads)
    from stillframe.sampler.sources.perf import EventSource

    return EventSource(str(options.event), options.threads)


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
        self._launched_at = 0.0
        self._libraries: list[Library] = []
        self._rounds = self._heard_until = 0
        self._period = options.period
        self._messages: deque[Message] = deque()
        self._unweighed: list[tuple[Batch, Member]] = []
        self._deadline = self._unanswered = self._first_start = 0
        self._was_interrupted = False  # the command was told to end, or ran for a time without being sampled
        # Each name and when it came, by thread id and stand-in.
        self._late_names: dict[tuple[str | None, str | None], tuple[str, int]] = {}
        self._endings: list[tuple[int, Ending]] = []
        self._has_outlived_root = self._labels_root_late = False

        process = runtime = None
        if isinstance(subject, int):
            process = open_process(subject)
            self.pid = process.pid
            try:
                runtime = attach_to(process, options.nonblocking)
            except NotPython:
                if not (options.subprocesses or (options.follows_descendants and any(python_descendants(self.pid)))):
                    raise
        self._event = None
        if options.event:
            from stillframe.attach.process.perf import PerfEvent

            self._event = PerfEvent(options.event, options.nonblocking, runtime and runtime.process)
        self.code_strings = StringStore()
        self._helper = Helper(options.plans, warn, self._command, self.code_strings, bool(options.subprocesses))
        try:
            inform("engine: C")
            self.follower = Follower(self._helper, options, warn, inform, self._event)
            if process:
                self.follower.add(process, runtime)
            elif isinstance(subject, re.Pattern):
                self.follower.search(subject)
            elif not self._await(lambda: bool(self.pid)):
                raise self.failure or AssertionError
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

    def profile(self, span: Span, since: int = 0, until: int | None = None) -> ProfileData:
        """Of all that has been caught up with."""
        options, waiting = self.options, self._source.outstanding(self.caught_up_to - 1)
        data = self.recorder.profile(span, self.caught_up_to, options.rate, since, until, waiting)
        kind = "event" if options.event else options.mode.name.lower()
        method = Method(__version__, kind, str(options.event or ""), 0, options.nonblocking and not options.event)
        data.facts = data.facts._replace(
            methods=(method,),
            whole_runs=int(until is None and self._covers_the_command(data)),
            is_inexact=not options.event and not has_exact_scheduler(),
        )
        data.libraries = self._look_at_libraries()
        if self._labels_root_late or self._late_names:
            data.relabel(self._with_hindsight)
        return data

    def _covers_the_command(self, data: ProfileData) -> bool:
        """A recording that a program starts just after its profiler misses only a moment, and counts."""
        has_ended_by_itself = self.command_status is not None and self.command_status >= 0 and not self._runs_on
        has_start = data.clock_start - self._first_start <= _NEGLIGIBLE * data.duration
        return has_ended_by_itself and has_start and not self._was_interrupted and not self.failure

    @property
    def _runs_on(self) -> bool:
        return self.command_is_running or bool(self.options.subprocesses and self.follower.expects_python)

    def _with_hindsight(self, labels: dict[str, str]) -> dict[str, str]:
        """Adds what was not yet known when a sample was taken."""
        if late := self._late_names.get((labels.get("thread_id"), labels.get("thread_name"))):
            labels = labels | {"thread_name": late[0]}
        return {"pid": str(self.pid)} | labels if self._labels_root_late else labels

    def _look_at_libraries(self) -> list[Library]:
        """Those of the first process, for formats with a timeline: as they are, or were when last seen."""
        if self.is_sampling and self.options.buffer and (runtimes := self.follower.runtimes):
            with suppress(AttachError):
                self._libraries = libraries_of(runtimes[0].process) or self._libraries
        return self._libraries

    def signal_command(self, number: int) -> None:
        self._was_interrupted |= number in ENDING_SIGNALS
        self._helper.signal_command(number)

    def watch_endings(self) -> None:
        """From now on they are kept until they are taken."""
        self._helper.watch_endings()

    def take_endings(self) -> list[tuple[int, Ending]]:
        """The Python processes that have ended since the last call, and how."""
        endings, self._endings = self._endings, []
        return endings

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
        if not self._command or self._rounds:  # a command runs already, and has no descendants yet
            self.follower.poll()
            self._ask_for_news()
            self.follower.poll()
        options, now = self.options, time.monotonic_ns()
        if options.duration and not self._deadline:
            self._deadline = now + round(1e9 * options.duration)
        self.is_sampling, self.caught_up_to, self._first_start = not self.failure, now, self._first_start or now
        duration, max_hold = self._deadline and max(self._deadline - now, 1), round(1e9 * options.max_hold)
        self._helper.start(
            Settings(
                options.mode,
                self._period,
                duration,
                max_hold,
                options.nonblocking,
                tasks=options.tasks,
                sums=not options.buffer and not self._source.extract,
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

    def catch_up(self, settle: bool = False) -> None:
        """Takes the samples that the helper has, without a break in sampling. Before a recording begins, `settle`."""
        if self.is_sampling:
            self._ask_for_news()
        if settle:
            self._settle()

    def _ask_for_news(self) -> None:
        self._unanswered += 1
        self._helper.flush()
        self._await(lambda: not self._unanswered)

    def _settle(self) -> None:
        self.recorder.take((), self._source.settle(self.caught_up_to - 1))

    def step(self, wake: int) -> None:
        """Waits for news, or until the descriptor `wake` is readable."""
        timeout = 3600.0
        if self.is_sampling:
            self._follow_launcher()
            timeout = self.follower.poll()
            if self._is_over():
                self.pause()
                self.has_ended = True
                self._say_who_runs_on()
                return
        self._receive(timeout, wake)

    def _is_over(self) -> bool:
        follower = self.follower
        if follower.is_endless or (self.command_is_running if self._command else follower.has_living_root):
            return False
        if self.options.subprocesses and not self._has_outlived_root:
            self._has_outlived_root = True
            self._ask_for_news()  # of orphans
        return not (self.options.subprocesses and follower.expects_python)

    def _say_who_runs_on(self) -> None:
        """Some, such as multiprocessing's own helpers, end by themselves as soon as their parent has."""
        alive, patience = [each.process for each in self.follower.runtimes], time.monotonic() + _ENDING_PATIENCE
        with suppress(AttachError):
            while (alive := [each for each in alive if each.is_alive()]) and time.monotonic() < patience:
                time.sleep(0.01)
            if alive:
                pids = ", ".join(str(each.pid) for each in alive[:_NAMED_PIDS]) + " and more" * bool(
                    alive[_NAMED_PIDS:]
                )
                self._warn(
                    f"process {self.pid} has ended, and the recording with it, but Python processes that it started "
                    f"still run: {pids}. With --subprocesses a recording goes on until they end."
                )

    def fail(self, failure: Exception) -> None:
        """What was sampled so far can still be read."""
        with suppress(Exception):  # the failure may have come from there
            self._weigh()
        self.caught_up_to = max(self.caught_up_to, self._heard_until)
        self.failure, self.is_sampling, self.has_ended = failure, False, True
        self._messages.clear()
        self._settle()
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
        heard = self._helper.bytes_heard
        try:
            self._messages += () if self._messages else self._helper.receive(timeout, wake)
        except HelperDied as failure:
            self.fail(failure)
        has_news = bool(self._messages) or self._helper.bytes_heard > heard
        while self._messages:
            self._handle(message := self._messages.popleft())
            if isinstance(message, Flushed):
                break
        return has_news

    def _handle(self, message: Message) -> None:
        match message:
            case Round(batches):
                self._take(batches)
            case Found(pid, parent, has_layout):
                self.follower.found(pid, parent, bool(has_layout))
            case Failed(pid, error) if error in OutOfDescriptors.NUMBERS:
                self.follower.put_off(pid)
            case Failed(pid):
                self.follower.end(pid)
            case Lost(pid):
                self.follower.lose(pid)
            case Ended(pid, status):
                self._endings.append((pid, Ending.of(status)))
            case Named(tid, stand_in, name) if name != stand_in:
                if len(self._late_names) == _MAX_LATE_NAMES:
                    del self._late_names[next(iter(self._late_names))]
                self._late_names[str(tid), stand_in] = name, time.monotonic_ns()
            case Launched(pid, error):
                if error:
                    raise LaunchError(self._command[0], error)
                self.pid, self._launched_at = pid, time.monotonic()
                try:
                    self.follower.add(Process(pid), is_watched=True)
                except TargetGone:
                    self.follower.member(pid)
            case Exited(status):
                self.command_status = status
            case Flushed(at):
                self._weigh()
                self._unanswered -= 1
                self.caught_up_to = at if self.is_sampling else self.caught_up_to
            case Finished(at):
                self._weigh()
                self.is_sampling, self.caught_up_to = False, at
                self._was_interrupted |= self._runs_on
                self.has_ended |= 0 < self._deadline <= at
                self._settle()
                self._source.forget_all()

    def _weigh(self) -> None:
        members, self._unweighed = self._unweighed, []
        weighed = self._source.weigh(members, self.caught_up_to)
        self.recorder.take([batch for batch, member in members if member.is_python], weighed)
        if self._source.has_descendants and self.pid and not self.options.subprocesses and not self._labels_root_late:
            self._labels_root_late = True
            self.follower.label_every_pid()

    def _take(self, batches: list[Batch]) -> None:
        """A round waits for the next. If a cut makes that one too short to have a sample, they are weighed as one."""
        follower = self.follower
        if any(batch.end - batch.start > _SHORT_ROUND for batch in batches):
            self._weigh()
        members = [(batch, follower.member(batch.pid)) for batch in batches]
        self._unweighed += members
        for batch, member in members:
            self._warn_of_trouble(batch, member)
            if batch.is_last:
                self._warned -= {("holds", batch.pid), ("tracer", batch.pid)}
                follower.end(batch.pid)
        if follower.left_out:
            self._warn_once("descendants", self.pid, LEFT_OUT.format(self.pid))
        self._forget_late_names()
        self._rounds += 1
        self._heard_until = max([self._heard_until, *(batch.end for batch in batches)])
        if self._rounds.bit_count() == 1:  # ever more seldom, as a process loads most of them early
            self._look_at_libraries()

    def _forget_late_names(self) -> None:
        """Those that came before every recording began. While there is any, each profile has to be relabelled."""
        oldest = min((span.start for span in self.recorder.spans), default=0) - _LATE_NAME_MARGIN
        while self._late_names and self._late_names[key := next(iter(self._late_names))][1] < oldest:
            del self._late_names[key]

    def _follow_launcher(self) -> None:
        """A shell or `uv run` is of no interest itself: the user means the Python that it starts."""
        follower = self.follower
        root = follower.members.get(self.pid) if self._command and not follower.takes_descendants else None
        is_launcher = root and not root.is_python and root.gap == Gap.NOT_PYTHON
        if is_launcher and time.monotonic() > self._launched_at + _LAUNCHER_PATIENCE:
            follower.take_descendants()

    def _warn_of_trouble(self, batch: Batch, member: Member) -> None:
        pid, drops = batch.pid, [sample for sample in batch.samples if sample.drop]
        if self._event and batch.has_own_sigurg:
            self._problem = Unsupported(self._event.sigurg_problem(pid))
        if batch.skipped_ticks:
            self._warn_once(
                "holds",
                pid,
                f"holds of process {pid} keep lasting over {1000 * self.options.max_hold:g} ms (--max-hold), so it "
                "is sampled less often until they are short again. `stillframe doctor` shows if our CPU is limited.",
            )
        if 2 * len(drops) > len(batch.samples):
            self.follower.reconsider(member)
        refused = next((sample.tid for sample in drops if sample.drop == Drop.REFUSED), None)
        if refused and self._event:
            text = f"a thread of process {pid} could not be traced or given a counter, and is left out"
            self._warn_once("tracer", pid, text)
        elif refused and member.process and ("tracer", pid) not in self._warned:
            from stillframe.attach.process.diagnosis import tracer_of

            tracer = tracer_of(member.process, refused)
            if tracer and not tracer.endswith(f"(PID {self._helper.pid})"):
                text = f"process {pid} is being traced by {tracer}: samples are dropped until it lets go"
                self._warn_once("tracer", pid, text)

    def _warn_once(self, kind: str, pid: int, text: str) -> None:
        if (kind, pid) not in self._warned:
            self._warned.add((kind, pid))
            self._warn(text)
