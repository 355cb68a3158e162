"""A full-screen terminal that reads single keys, and is restored however the program ends."""

import os
import select
import signal
import sys
import termios
import tty
from contextlib import suppress
from typing import Any, Self

from rich.console import Console, RenderableType
from rich.screen import Screen

CLOSED = "\x04"  # the end of input counts as Ctrl-D


class Terminal:
    def __init__(self) -> None:
        self.console = Console(highlight=False, markup=False, emoji=False)
        self._keyboard = sys.stdin.fileno() if sys.stdin and sys.stdin.isatty() else None
        self._settings: list[Any] | None = None
        self._signals, self._signalled = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def __enter__(self) -> Self:
        signal.set_wakeup_fd(self._signalled, warn_on_full_buffer=False)
        signal.signal(signal.SIGWINCH, lambda *_: None)
        signal.signal(signal.SIGTSTP, lambda *_: None)
        self._take_over()
        return self

    def __exit__(self, *_: object) -> None:
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        self._hand_back()

    def _take_over(self) -> None:
        if self._keyboard is not None:
            self._settings = termios.tcgetattr(self._keyboard)
            tty.setcbreak(self._keyboard)
        self.console.set_alt_screen(True)
        self.console.show_cursor(False)

    def _hand_back(self) -> None:
        with suppress(OSError, termios.error):  # the terminal may have hung up
            if self._keyboard is not None and self._settings:
                termios.tcsetattr(self._keyboard, termios.TCSAFLUSH, self._settings)
            self.console.show_cursor(True)
            self.console.set_alt_screen(False)

    def show(self, content: RenderableType) -> None:
        self.console.update_screen(Screen(content))

    def keys(self, timeout: float) -> str:
        """Returns what is typed within `timeout` seconds. A signal, such as that of a resize, ends the wait early."""
        watched = [each for each in (self._signals, self._keyboard) if each is not None]
        ready = select.select(watched, [], [], max(timeout, 0))[0]
        if self._signals not in ready:
            return (os.read(ready[0], 64).decode(errors="ignore") or CLOSED) if ready else ""
        if signal.SIGTSTP in os.read(self._signals, 64):
            self._hand_back()
            os.kill(os.getpid(), signal.SIGSTOP)
            self._take_over()
        return ""
