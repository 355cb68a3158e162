"""The helper process, which alone traces the targets.

Were we the tracer ourselves, suspending us could freeze a target, and any wait for a child in this
process could swallow a stop.
"""

import fcntl
import os
import select
import subprocess
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Self

from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.errors import AttachError, OutOfDescriptors
from stillframe.attach.helper import wire
from stillframe.attach.helper.decode import Decoder, Strings
from stillframe.attach.helper.messages import Message
from stillframe.attach.labels.plans import Plan

Notify = Callable[[str], None]

PROGRAM = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_walk")


class HelperDied(AttachError):
    pass


def _add_pipe(ends: list[int]) -> None:
    """Appends a new pipe's ends. They are kept above the standard streams, whose numbers may be free."""
    made = os.pipe()
    try:
        for end in made:
            ends.append(fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3))
    finally:
        for end in made:
            os.close(end)


class Helper:
    def __init__(
        self,
        plans: Sequence[Plan],
        command: Sequence[str] = (),
        strings: Strings | None = None,
        adopts_orphans: bool = False,
    ) -> None:
        """If `command` is given, the helper starts it as its own child and watches it."""
        self._decoder = Decoder(strings)
        self._is_closed = False
        self.bytes_heard = 0
        self.plans, self.resolver = plans, self._decoder.resolver
        try:
            self._spawn([str(int(adopts_orphans)), *command] if command else ())
        except OSError as error:
            if error.errno in OutOfDescriptors.NUMBERS:
                raise OutOfDescriptors from None
            raise AttachError(
                f"stillframe's helper program cannot run ({PROGRAM}: {error.strerror}). "
                "Install stillframe again, on a file system that lets programs run."
            ) from None
        if plans:
            self._send("\n".join(map(wire.plan_command, plans)))

    def _spawn(self, launch: Sequence[str]) -> None:
        ends: list[int] = []
        try:
            _add_pipe(ends)
            _add_pipe(ends)
            self._commands, self._records = ends[1:3]
            for descriptor in (theirs := ends[::3]):
                os.set_inheritable(descriptor, True)
            # A command inherits our open files, as it would from a shell.
            self._process = subprocess.Popen(
                [PROGRAM, *map(str, theirs), *launch],
                close_fds=not launch,
                pass_fds=() if launch else theirs,
                start_new_session=not launch,
            )
            del ends[1:3]
        finally:
            for descriptor in ends:
                os.close(descriptor)

    @property
    def pid(self) -> int:
        return self._process.pid

    def _send(self, line: str) -> None:
        if not self._is_closed:
            with suppress(BrokenPipeError):  # `receive` reports that the helper has died
                data = memoryview(line.encode() + b"\n")
                while data:
                    data = data[os.write(self._commands, data) :]

    def follow_descendants(self) -> None:
        self._send("follow")

    def watch_endings(self) -> None:
        self._send("endings")

    def watch(self, pid: int, is_descendant: bool = False) -> None:
        """A descendant is one that the user did not name. It is never traced where that could cost it privileges."""
        self._send(wire.command("watch", pid=pid, descendant=is_descendant))

    def set_runtime(self, runtime: Runtime, news: Iterable[tuple[str, int]] = ()) -> None:
        """Gives a watched process its layout. `news` goes in the same command, so that no tick runs without it."""
        self._send(wire.target_command(runtime, news))

    def update(self, pid: int, facts: list[tuple[str, int]]) -> None:
        if facts:
            self._send(wire.command("update", facts, pid=pid))

    def forget_runtime(self, pid: int) -> None:
        self._send(wire.command("lose", pid=pid))

    def start(self, settings: wire.Settings) -> None:
        self._send(wire.command("start", **settings._asdict()))

    def set_period(self, period: int) -> None:
        self._send(wire.command("period", period=period))

    def set_copies(self, plans: Sequence[Plan]) -> None:
        """Replaces the plans that copy values for an extractor. Call it only while the helper is not sampling."""
        self._decoder.has_copies = bool(plans)
        for line in ("forget_copies", *map(wire.plan_command, plans)):
            self._send(line)

    def flush(self) -> None:
        self._send("flush")

    def finish(self) -> None:
        self._send("finish")

    def signal_command(self, number: int) -> None:
        self._send(wire.command("signal", signal=number))

    def receive(self, timeout: float, wake: int | None = None) -> list[Message]:
        """The messages that have come. Waits for some up to `timeout` seconds, or until `wake` is readable."""
        poll = select.poll()
        for descriptor in {wake, None if self._is_closed else self._records}:
            if descriptor is not None:
                poll.register(descriptor, select.POLLIN)
        if self._records not in dict(poll.poll(1000 * timeout)) or self._is_closed:
            return []
        data = os.read(self._records, 1 << 16)
        if not data and self._process.wait() == wire.Exit.CANNOT_RELEASE:
            raise HelperDied(
                "the kernel would not release a stopped thread, so stillframe's helper process ended, which frees it. "
                "The target runs on. Use --nonblocking here, which stops nothing."
            )
        if not data:
            raise HelperDied(
                f"stillframe's helper process ended with status {self._process.wait()}. "
                "The target runs on. If nothing killed the helper, install stillframe again, or report this."
            )
        self.bytes_heard += len(data)
        return self._decoder.feed(data)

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
        except subprocess.TimeoutExpired:  # someone has suspended the helper
            self._process.kill()
            self._process.wait()
