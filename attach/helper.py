"""The helper process, which alone traces the targets.

Were we the tracer ourselves, suspending us could freeze a target, and any wait for a child in this
process could swallow a stop.
"""

import os
import select
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Literal, Self

from attach import wire
from attach.decode import Decoder, Strings
from attach.errors import AttachError
from attach.events import Event
from attach.plans import Plan
from attach.runtime import Runtime

Engine = Literal["c", "python"]
Notify = Callable[[str], None]

PROGRAM = os.path.join(os.path.dirname(__file__), "_walk")
# The directory goes last on the path, and the working directory not at all.
_SLOW_ENGINE = "import sys; sys.path.append(sys.argv.pop(1)); from attach.slow.loop import main; main()"


class HelperDied(AttachError):
    pass


class Helper:
    def __init__(
        self,
        engine: Engine | None,
        plans: Iterable[Plan],
        warn: Notify,
        command: Sequence[str] = (),
        strings: Strings | None = None,
    ) -> None:
        """With no `engine` given, takes the C one if it runs. A `command` is started as the helper's child."""
        self.engine: Engine = engine or "c"
        self._decoder = Decoder(strings)
        self._is_closed = False
        self._targets = 0
        self._warn = warn
        self._misread: set[str] = set()
        try:
            self._spawn(command)
        except OSError as error:
            problem = f"the C engine cannot run ({PROGRAM}: {error.strerror})"
            remedy = "Install stillframe from a wheel, or with a C compiler present."
            if engine:
                raise AttachError(f"{problem}. {remedy}") from None
            warn(f"{problem}, so the much slower Python engine is used. {remedy}")
            self.engine = "python"
            self._spawn(command)
        for plan in plans:
            self._send(wire.plan_command(plan))

    def _spawn(self, command: Sequence[str]) -> None:
        root = os.path.dirname(os.path.dirname(PROGRAM))
        program = [PROGRAM] if self.engine == "c" else [sys.executable, "-P", "-c", _SLOW_ENGINE, root]
        their_commands, self._commands = os.pipe()
        self._records, their_records = os.pipe()
        theirs = (their_commands, their_records)
        try:
            for descriptor in theirs:
                os.set_inheritable(descriptor, True)
            # A command inherits our open files, as it would from a shell.
            self._process = subprocess.Popen(
                [*program, *map(str, theirs), *command],
                close_fds=not command,
                pass_fds=() if command else theirs,
                start_new_session=not command,
            )
        except OSError:
            os.close(self._commands)
            os.close(self._records)
            raise
        finally:
            for descriptor in theirs:
                os.close(descriptor)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def description(self) -> str:
        return f"engine: {'C' if self.engine == 'c' else 'Python'}"

    def _send(self, line: str) -> None:
        if not self._is_closed:
            with suppress(BrokenPipeError):  # `receive` reports its death
                os.write(self._commands, line.encode() + b"\n")

    def add(self, runtime: Runtime, news: Iterable[tuple[str, int]] = ()) -> int:
        """Returns the number by which events name this target. `news` goes with it, so no tick comes between."""
        self._targets += 1
        self._send(wire.target_command(self._targets, runtime, news))
        return self._targets

    def update(self, target: int, facts: list[tuple[str, int]]) -> None:
        if facts:
            self._send(wire.update_command(target, facts))

    def start(self, settings: wire.Settings) -> None:
        self._send(wire.start_command(settings))

    def set_period(self, period: int) -> None:
        self._send(f"period {period}")

    def set_copies(self, plans: Sequence[Plan]) -> None:
        """Replaces the plans that copy for an extractor. Not while it samples."""
        self._decoder.has_copies = bool(plans)
        for line in ("forget_copies", *map(wire.plan_command, plans)):
            self._send(line)

    def flush(self) -> None:
        self._send("flush")

    def finish(self) -> None:
        self._send("finish")

    def signal_command(self, number: int) -> None:
        self._send(f"signal {int(number)}")

    def receive(self, timeout: float, wake: int | None = None) -> list[Event]:
        """The events that have come. Waits for some up to `timeout` seconds, or until `wake` is readable."""
        poll = select.poll()
        for descriptor in filter(None, (wake, not self._is_closed and self._records)):
            poll.register(descriptor, select.POLLIN)
        if self._records not in dict(poll.poll(1000 * timeout)) or self._is_closed:
            return []
        data = os.read(self._records, 1 << 16)
        if not data:
            raise HelperDied(
                f"stillframe's helper process ended with status {self._process.wait()}. "
                "The target runs on. If nothing killed the helper, try --engine python and report this."
            )
        events = self._decoder.feed(data)
        for library in sorted(self._decoder.resolver.misread_libraries() - self._misread):
            self._misread.add(library)
            self._warn(
                f"this version of {library} keeps its state in a way that stillframe does not understand, so it "
                "gives no labels. Use --label or profile_labels instead, or look for a newer stillframe."
            )
        return events

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._is_closed:
            return
        self._send("quit")  # a child that we forked may keep the pipes open
        self._is_closed = True
        os.close(self._commands)
        os.close(self._records)
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:  # someone has stopped it
            self._process.kill()
            self._process.wait()
