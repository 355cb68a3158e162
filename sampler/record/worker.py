"""The thread that a session runs on. Other threads hand it their calls, so the session needs no lock,
and a KeyboardInterrupt cannot leave it half updated."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from stillframe.sampler.record.session import Session

_Result = TypeVar("_Result")


class Worker:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.not_sampling, self.command_ended = threading.Event(), threading.Event()
        self._calls: deque[Callable[[], None] | None] = deque()
        self._wake = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        self._thread = threading.Thread(target=self._run, name="stillframe", daemon=True)
        self._publish()
        self._thread.start()

    def __del__(self) -> None:
        os.close(self._wake)  # not in `close`, because another thread may still post

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def post(self, function: Callable[[], None] | None) -> None:
        self._calls.append(function)
        os.eventfd_write(self._wake, 1)

    def call(self, function: Callable[[Session], _Result]) -> _Result:
        answers: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

        def run() -> None:
            answer: tuple[Any, BaseException | None]
            try:
                answer = function(self.session), None
            except BaseException as error:
                answer = None, error
            self._publish()
            answers.put(answer)

        self.post(run)
        result, error = answers.get()
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def wait(self, timeout: float | None = None) -> int | None:
        """Waits for the launched command to end, and returns its status."""
        self.command_ended.wait(timeout)
        return self.session.command_status

    def send_signal(self, number: int) -> None:
        self.post(lambda: self.session.signal_command(number))

    def close(self) -> None:
        self.post(None)
        self._thread.join()

    def _publish(self) -> None:
        if self.session.is_sampling:
            self.not_sampling.clear()
        else:
            self.not_sampling.set()
        if not self.session.command_is_running:
            self.command_ended.set()

    def _run(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # signals are for the application's threads
        session = self.session
        is_closed = False
        while not is_closed:
            try:
                session.step(self._wake)
            except Exception as error:
                session.fail(error)
            with suppress(BlockingIOError):
                os.eventfd_read(self._wake)
            for _ in range(len(self._calls)):
                if function := self._calls.popleft():
                    function()
                else:
                    is_closed = True
            self._publish()
        session.close()
        self.not_sampling.set()
        self.command_ended.set()
