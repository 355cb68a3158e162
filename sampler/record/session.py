"""One attachment: a helper, the processes that it follows, and their samples on the way to a recorder."""

import json
import re
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from stillframe.attach.errors import AttachError, LaunchError, NotPython, OutOfDescriptors, TargetGone, Unsupported
from stillframe.attach.helper import messages
from stillframe.attach.helper.client import Helper, HelperDied, Notify
from stillframe.attach.helper.wire import Drop, Mode, Settings
from stillframe.attach.labels.plans import Plan
from stillframe.attach.process.endings import Ending
from stillframe.attach.process.procfs import Process, has_exact_scheduler
from stillframe.attach.target.attaching import attach_to, open_process, python_descendants
from stillframe.sampler import __version__
from stillframe.sampler.model.data import Library, Marker, ProfileData
from stillframe.sampler.model.facts import Method
from stillframe.sampler.model.strings import StringStore
from stillframe.sampler.record.command import ENDING_SIGNALS
from stillframe.sampler.record.follow import Follower, Member
from stillframe.sampler.record.hangs import Hangs
from stillframe.sampler.record.late_labels import LateLabels
from stillframe.sampler.record.options import Options
from stillframe.sampler.record.recorder import OpenRecording, Recorder
from stillframe.sampler.record.warnings import Warnings
from stillframe.sampler.sources.libraries import libraries_of
from stillframe.sampler.sources.long_collections import LongCollections
from stillframe.sampler.sources.origin import Gap
from stillframe.sampler.sources.perf import EventSource
from stillframe.sampler.sources.ticks import Extract, TickSource

_LAUNCHER_DELAY = 0.05  # seconds without an interpreter, after which a command counts as a launcher
_ANSWER_WAIT, _MAX_SILENT_WAITS = 0.1, 50  # so the helper has five seconds to answer
_SHORT_ROUND = 200_000_000  # nanoseconds
_NEGLIGIBLE_START = 0.01  # the share of a run that a recording may miss, and still count as the whole run
LEFT_OUT = "process {} has Python descendants, whose events are left out. --subprocesses includes them."

Subject = int | list[str] | re.Pattern[str]


class Session:
    """A session starts paused. One thread at a time may use it, and must call `step` for as long as it lasts."""

    def __init__(self, subject: Subject, options: Options, warn: Notify, inform: Notify) -> None:
        """The subject is a PID to attach to, a command to launch, or a pattern to search command lines for."""
        self.options = options
        self.is_sampling = self.has_ended = False
        self.caught_up_to = 0  # every sample before this time has been taken, and no later one
        self.pid = 0
        self.command_status: int | None = None
        self.failure: Exception | None = None
        self._problem: Exception | None = None  # ended the sampling of one process; the others go on
        self._command = subject if isinstance(subject, list) else []
        self._source = TickSource(options.mode, options.threads)
        if options.event:
            self._source = EventSource(str(options.event), options.threads)
        blank = ProfileData(self._source.value_types, options.every if options.event else options.period)
        blank.main = self._source.main
        self.recorder = Recorder(blank, options.buffer, None if options.event else options.rate)
        self._collections = LongCollections(options.threads)
        self.hangs = Hangs(self.recorder, options.threads) if options.mode == Mode.WALL else None
        self._launched_at = 0.0
        self._libraries: list[Library] = []
        self._rounds = self._heard_until = 0
        max_hold = round(1e9 * options.max_hold)
        self._settings = Settings(
            options.mode,
            options.period,
            0,
            max_hold,
            options.nonblocking,
            tasks=options.tasks,
            native=options.native,
            every=options.every,
        )
        self._messages: deque[messages.Message] = deque()
        self._unweighed: list[tuple[messages.Batch, Member]] = []
        self._deadline = self._unanswered = self._first_start = 0
        self._was_interrupted = False  # the command was told to end, or ran for a time without being sampled
        self._late_labels = LateLabels()
        self._endings: list[tuple[int, Ending]] = []
        self._has_outlived_root = False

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
        self._helper = Helper(options.plans, self._command, self.code_strings, bool(options.subprocesses))
        self.helper_pid, self.resolver = self._helper.pid, self._helper.resolver
        try:
            inform("engine: C")
            self._warnings = Warnings(options, warn, self.helper_pid)
            self.follower = Follower(self._helper, options, warn, inform, self._event)
            if process:
                self.follower.add(process, runtime)
            elif isinstance(subject, re.Pattern):
                self.follower.start_search(subject)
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

    def profile(self, recording: OpenRecording, since: int = 0, until: int | None = None) -> ProfileData:
        """The recording's samples up to `caught_up_to`, or those of a window in it."""
        options, pending = self.options, self._source.pending(self.caught_up_to - 1)
        lasting = self.hangs.lasting_stalls() if self.hangs else None
        data = self.recorder.profile(recording, self.caught_up_to, since, until, pending, lasting)
        running = (each for each in self._collections.pending() if data.clock_start <= each.start)
        data.markers += (each for each in running if until is None or each.start < until)
        data.markers.sort(key=lambda marker: marker.start)
        kind = "event" if options.event else options.mode.name.lower()
        method = Method(__version__, kind, str(options.event or ""), 0, options.nonblocking and not options.event)
        data.facts = data.facts._replace(
            methods=(method,),
            whole_runs=int(until is None and self._covers_the_command(data)),
            is_inexact=not options.event and not has_exact_scheduler(),
            deadlocks=self.hangs.deadlocks_in(data) if self.hangs else (),
        )
        data.libraries = self._refresh_libraries()
        self._late_labels.add_to(data)
        return data

    def _covers_the_command(self, data: ProfileData) -> bool:
        """Whether the profile is of a whole run. A recording begins just after its profiler, which is allowed for."""
        has_ended_by_itself = self.command_status is not None and self.command_status >= 0 and not self._runs_on
        has_start = data.clock_start - self._first_start <= _NEGLIGIBLE_START * data.duration
        return has_ended_by_itself and has_start and not self._was_interrupted and not self.failure

    @property
    def _runs_on(self) -> bool:
        return self.command_is_running or bool(self.options.subprocesses and self.follower.expects_python)

    def _refresh_libraries(self) -> list[Library]:
        """The first process's ELF images, as they were last seen. Only formats with a timeline need them."""
        if self.is_sampling and self.options.buffer and (processes := self.follower.python_processes):
            with suppress(AttachError):
                self._libraries = libraries_of(processes[0]) or self._libraries
        return self._libraries

    def signal_command(self, number: int) -> None:
        self._was_interrupted |= number in ENDING_SIGNALS
        self._helper.signal_command(number)

    def watch_endings(self) -> None:
        """From now on, keeps how each Python process ended until `take_endings` is called."""
        self._helper.watch_endings()

    def take_endings(self) -> list[tuple[int, Ending]]:
        """The Python processes that have ended since the last call, and how."""
        endings, self._endings = self._endings, []
        return endings

    def set_extractor(self, plans: Sequence[Plan], extract: Extract | None) -> None:
        """Pauses first, so that the samples that were read by the old plans still go to the old extractor."""
        was_sampling = self.pause()
        self._helper.set_copies(plans)
        self._source.extract = extract
        if was_sampling:
            self.resume()

    def set_rate(self, rate: float) -> None:
        self._settings = self._settings._replace(period=round(1e9 / rate))
        self._helper.set_period(self._settings.period)

    def resume(self) -> bool:
        if self.is_sampling or self.has_ended:
            return False
        if not self._command or self._rounds:  # a command that was just launched runs already, and has no descendants
            self.follower.poll()
            self._flush()
            self.follower.poll()
        options, now = self.options, time.monotonic_ns()
        if options.duration and not self._deadline:
            self._deadline = now + round(1e9 * options.duration)
        self.is_sampling, self.caught_up_to, self._first_start = not self.failure, now, self._first_start or now
        duration, sums = self._deadline and max(self._deadline - now, 1), not (options.buffer or self._source.extract)
        self._helper.start(self._settings._replace(duration=duration, sums=sums))
        return True

    def pause(self) -> bool:
        """Takes the last samples. From then on the targets are not touched."""
        if not self.is_sampling:
            return False
        self._helper.finish()
        self._await(lambda: not self.is_sampling)
        return True

    def catch_up(self, write_off: bool = False) -> None:
        """Takes the helper's samples, without a break in sampling. `write_off` gives up on pending CPU time."""
        if self.is_sampling:
            self._flush()
        if write_off:
            self._write_off()

    def _flush(self) -> None:
        self._unanswered += 1
        self._helper.flush()
        self._await(lambda: not self._unanswered)

    def _write_off(self) -> None:
        self.recorder.take((), self._source.write_off(self.caught_up_to - 1))
        self._mark(self._collections.close())

    def _end_sampling(self) -> None:
        self._write_off()
        if self.hangs:
            self.hangs.close(self.caught_up_to)
        self._warnings.misread_libraries(self.resolver.misread(), self.follower.runtimes, is_last=True)

    def _mark(self, markers: list[Marker]) -> None:
        for name, start, end, payload in markers:
            self.recorder.mark(name, start, end, json.dumps(payload))

    def step(self, wake: int) -> None:
        """Does what is due, and then waits for the helper's messages or until the descriptor `wake` is readable."""
        timeout = 3600.0
        if self.is_sampling:
            self._follow_launcher()
            timeout = self.follower.poll()
            if self._is_over():
                self.pause()
                self.has_ended = True
                self._warnings.survivors(self.pid, self.follower.python_processes)
                return
        self._receive(timeout, wake)

    def _is_over(self) -> bool:
        follower = self.follower
        if follower.search or (self.command_is_running if self._command else follower.has_living_root):
            return False
        if self.options.subprocesses and not self._has_outlived_root:
            self._has_outlived_root = True
            self._flush()  # the helper may have adopted orphans that we have not heard of
        return not (self.options.subprocesses and follower.expects_python)

    def fail(self, failure: Exception) -> None:
        """Ends the session. What was sampled so far can still be read."""
        with suppress(Exception):  # weighing may be the very thing that failed
            self._weigh()
        self.caught_up_to = max(self.caught_up_to, self._heard_until)
        self.failure, self.is_sampling, self.has_ended = failure, False, True
        self._messages.clear()
        self._end_sampling()
        self.close()

    def _await(self, is_answered: Callable[[], bool]) -> bool:
        silences = 0  # waits are counted, not timed, because this process may be suspended meanwhile
        while not is_answered() and not self.failure:
            silences = 0 if self._receive(_ANSWER_WAIT) else silences + 1
            if silences == _MAX_SILENT_WAITS:
                self.fail(HelperDied("stillframe's helper process does not answer. Check that nothing has stopped it."))
        return not self.failure

    def _receive(self, timeout: float, wake: int | None = None) -> bool:
        """Handles messages up to the answer to a flush, so that whoever waits for that sees no later sample."""
        heard = self._helper.bytes_heard
        try:
            self._messages += () if self._messages else self._helper.receive(timeout, wake)
        except HelperDied as failure:
            self.fail(failure)
        has_heard = bool(self._messages) or self._helper.bytes_heard > heard
        while self._messages:
            self._handle(message := self._messages.popleft())
            if isinstance(message, messages.Flushed):
                break
        return has_heard

    def _handle(self, message: messages.Message) -> None:
        match message:
            case messages.Round(batches):
                self._take(batches)
            case messages.Found(pid, parent, has_layout):
                self.follower.found(pid, parent, bool(has_layout))
            case messages.Failed(pid, error) if error in OutOfDescriptors.NUMBERS:
                self.follower.defer(pid)
            case messages.Failed(pid):
                self.follower.end(pid)
            case messages.Lost(pid):
                self.follower.lose(pid)
            case messages.Ended(pid, status):
                self._endings.append((pid, Ending.of(status)))
            case messages.Named(tid, stand_in, name) if name != stand_in:
                self._late_labels.name_thread(tid, stand_in, name)
            case messages.Launched(pid, error):
                if error:
                    raise LaunchError(self._command[0], error)
                self.pid, self._launched_at = pid, time.monotonic()
                try:
                    self.follower.add(Process(pid), is_watched=True)
                except TargetGone:
                    self.follower.member(pid)
            case messages.Exited(status):
                self.command_status = status
            case messages.Flushed(at):
                self._weigh()
                self._unanswered -= 1
                self.caught_up_to = at if self.is_sampling else self.caught_up_to
            case messages.Finished(at):
                self._weigh()
                self.is_sampling, self.caught_up_to = False, at
                self._was_interrupted |= self._runs_on
                self.has_ended |= 0 < self._deadline <= at
                self._end_sampling()
                self._source.reset()

    def _weigh(self) -> None:
        members, self._unweighed = self._unweighed, []
        samples = self._source.weigh(members, self.caught_up_to)
        self.recorder.take([batch for batch, member in members if member.is_python], samples)
        for batch, _ in members if self.options.buffer else ():
            self._mark(self._collections.take(batch, self.caught_up_to))
        if self.hangs:
            self.hangs.take(batch for batch, member in members if member.is_python)
        late = self._late_labels
        if self._source.has_descendants and self.pid and not self.options.subprocesses and not late.root_pid:
            late.root_pid = self.pid
            self.follower.label_every_pid()

    def _take(self, batches: list[messages.Batch]) -> None:
        """Holds a round until the next comes. If a cut makes that too short for a sample, both are weighed as one."""
        follower = self.follower
        if any(batch.end - batch.start > _SHORT_ROUND for batch in batches):
            self._weigh()
        members = [(batch, follower.member(batch.pid)) for batch in batches]
        self._unweighed += members
        for batch, member in members:
            self._check(batch, member)
            if batch.is_last:
                self._warnings.forget(batch.pid)
                follower.end(batch.pid)
        if follower.left_out:
            self._warnings.once("descendants", self.pid, LEFT_OUT.format(self.pid))
        self._late_labels.forget_before(min((each.start for each in self.recorder.recordings), default=0))
        if misread := self.resolver.misread():
            self._warnings.misread_libraries(misread, follower.runtimes)
        self._rounds += 1
        self._heard_until = max([self._heard_until, *(batch.end for batch in batches)])
        if self._rounds.bit_count() == 1:  # at rounds 1, 2, 4 and so on, since most libraries are loaded early
            self._refresh_libraries()

    def _follow_launcher(self) -> None:
        """A shell or `uv run` is of no interest itself: the user means the Python that it starts."""
        follower = self.follower
        root = follower.members.get(self.pid) if self._command and not follower.takes_descendants else None
        is_launcher = root and not root.is_python and root.gap == Gap.NOT_PYTHON
        if is_launcher and time.monotonic() > self._launched_at + _LAUNCHER_DELAY:
            follower.take_descendants()

    def _check(self, batch: messages.Batch, member: Member) -> None:
        drops = [sample for sample in batch.samples if sample.drop]
        if self._event and batch.has_own_sigurg:
            self._problem = Unsupported(self._event.sigurg_problem(batch.pid))
        if batch.skipped_ticks:
            self._warnings.long_holds(batch.pid)
        if 2 * len(drops) > len(batch.samples):
            self.follower.reconsider(member)
        if refused := next((sample.tid for sample in drops if sample.drop == Drop.REFUSED), None):
            self._warnings.refused_stop(batch.pid, refused, member.process)
