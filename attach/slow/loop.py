"""The Python helper's main loop: the counterpart of attach/walk/main.c."""

import os
import random
import select
import signal
import sys
import time
from contextlib import suppress

from attach import wire
from attach.errors import AttachError
from attach.plans import Action
from attach.slow.tick import Shared, Target
from attach.wire import Record

_BATCH_PERIOD = 250_000_000
_LATE_STOP_POLL = 2_000_000
_LATE_STOP_GRACE = 200_000_000
_MAX_BACKLOG = 16 << 20
_NEVER = 1 << 63
_ANY_CHILD = 0x40000000


class _Loop:
    def __init__(self, commands: int, records: int) -> None:
        self._commands, self._records = commands, records
        self._shared = Shared(self._reap)
        self._encoder = self._shared.encoder
        self._targets: list[Target] = []
        self._unread = b""
        self._child = 0
        self._sampling = False
        self._slot = 0
        self._next_tick = self._deadline = _NEVER

    def launch(self, command: list[str]) -> None:
        error = 0
        try:
            self._child = os.posix_spawnp(
                command[0], command, os.environ, setsigmask=(), setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
            )
        except OSError as failure:
            error = failure.errno or 1
        self._encoder.record(Record.LAUNCHED, wire.NUMBER.pack(self._child) + wire.NUMBER.pack(error))

    def _reap(self, pid: int) -> None:
        flags = os.WEXITED | os.WNOHANG | _ANY_CHILD
        info = os.waitid(os.P_PID, pid, flags | os.WNOWAIT)  # a tracer is told of stops too
        if info is None or info.si_code == os.CLD_TRAPPED:
            return
        os.waitid(os.P_PID, pid, flags)
        if pid == self._child:
            status = info.si_status if info.si_code == os.CLD_EXITED else -info.si_status
            self._encoder.record(Record.EXITED, wire.NUMBER.pack(status))
            self._child = 0

    def _obey(self, verb: str, *words: str) -> None:
        if verb == "plan":
            self._shared.plans.append(wire.parse_plan(*words))
        elif verb == "target":
            facts = dict(pairs := wire.parse_numbers(words))
            try:
                self._targets.append(Target(facts, self._shared))
                self._targets[-1].update([pair for pair in pairs if pair[0] == "greenlet_page"])
            except AttachError:
                self._encoder.record(Record.LOST, wire.NUMBER.pack(facts["id"]))
        elif verb == "update":
            (_, number), *news = wire.parse_numbers(words)
            for target in self._targets:
                target.update(news if target.id == number else [])
        elif verb == "start":
            self._start(wire.Settings._make(value for _, value in wire.parse_numbers(words)))
        elif verb == "period" and self._sampling:
            self._flush()
            self._shared.settings = self._shared.settings._replace(period=int(words[0]))
            self._slot = 0
            self._schedule(time.monotonic_ns())
        elif verb == "forget_copies":
            self._shared.plans = [plan for plan in self._shared.plans if plan.action != Action.COPY]
        elif verb == "flush":
            self._flush()
            self._encoder.record(Record.FLUSHED, wire.TIME.pack(time.monotonic_ns()))
        elif verb == "finish":
            self._finish()
        elif verb == "signal" and self._child:
            os.kill(self._child, int(words[0]))

    def _start(self, settings: wire.Settings) -> None:
        self._shared.settings, self._sampling = settings, True
        for target in self._targets:
            target.resume()
        now = time.monotonic_ns()
        self._deadline = now + settings.duration if settings.duration else _NEVER
        self._slot = now - settings.period
        self._schedule(now)
        if settings.once:
            self._tick()
            self._finish()

    def _schedule(self, now: int) -> None:
        period = self._shared.settings.period
        self._slot = self._slot + period if self._slot + 2 * period > now else now
        self._next_tick = self._slot + random.randrange(period)

    def _tick(self) -> None:
        for target in self._targets:
            target.tick()
            if target.lost:
                target.flush()
                self._encoder.record(Record.LOST, wire.NUMBER.pack(target.id))
        self._targets = [target for target in self._targets if not target.lost]

    def _flush(self) -> None:
        for target in self._targets if self._sampling else ():
            target.flush()
        self._encoder.reset_if_full()

    def _finish(self) -> None:
        if self._sampling:
            self._flush()
            self._encoder.reset()
            self._encoder.record(Record.FINISHED, wire.TIME.pack(time.monotonic_ns()))
        self._sampling = False
        self._next_tick = self._deadline = _NEVER

    def run(self) -> None:
        parent, next_flush = os.getppid(), 0
        while os.getppid() == parent:
            with suppress(BlockingIOError):
                del self._encoder.outgoing[: os.write(self._records, self._encoder.outgoing)]
            now = time.monotonic_ns()
            until = min(self._next_tick, self._deadline, next_flush)
            wait = min(max(until - now, 0), _LATE_STOP_POLL if self._shared.late_stops else _NEVER)
            writable = [self._records] if self._encoder.outgoing else []
            if select.select([self._commands], writable, [], wait / 1e9)[0]:
                if not (data := os.read(self._commands, 1 << 16)):
                    return
                *lines, self._unread = (self._unread + data).split(b"\n")
                for line in lines:
                    if line == b"quit":
                        return
                    self._obey(*line.decode().split())
            self._shared.release_late_stops()
            now = time.monotonic_ns()
            if now >= self._next_tick:
                if len(self._encoder.outgoing) < _MAX_BACKLOG:  # else the parent is suspended
                    self._tick()
                self._schedule(now)
            if now >= self._deadline:
                self._finish()
            if now >= next_flush:
                self._flush()
                next_flush = now + _BATCH_PERIOD
            if self._child:
                self._reap(self._child)

    def settle(self) -> None:
        grace = time.monotonic_ns() + _LATE_STOP_GRACE
        while self._shared.late_stops and time.monotonic_ns() < grace:
            signal.sigtimedwait([signal.SIGCHLD], _LATE_STOP_POLL / 1e9)
            self._shared.release_late_stops()


def main() -> None:
    commands, records = map(int, sys.argv[1:3])
    os.set_inheritable(commands, False)
    os.set_inheritable(records, False)
    os.set_blocking(records, False)
    loop = _Loop(commands, records)
    if sys.argv[3:]:
        loop.launch(sys.argv[3:])
        os.setsid()
    with open(os.devnull, "r+b") as null:  # the command's pipes must close when it closes them
        os.dup2(null.fileno(), 0)
        os.dup2(null.fileno(), 1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    with suppress(BrokenPipeError):
        loop.run()
    loop.settle()
