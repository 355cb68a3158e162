"""A command that a profiler has started."""

import signal
from typing import Protocol

ENDING_SIGNALS = frozenset({signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT})


class _Child(Protocol):
    def wait(self, timeout: float | None = None) -> int | None: ...
    def send_signal(self, number: int) -> None: ...


class Command:
    """A command that a profiler has launched. It keeps running when the profiler stops."""

    def __init__(self, child: _Child) -> None:
        self._child = child

    @property
    def returncode(self) -> int | None:
        """None while it runs, and then its exit status, or minus the signal that killed it, as in subprocess.Popen."""
        return self._child.wait(0)

    def wait(self, timeout: float | None = None) -> int | None:
        """Its `returncode` once it has exited, or None if the time ran out or a Profiler stopped first."""
        return self._child.wait(timeout)

    def send_signal(self, number: int) -> None:
        self._child.send_signal(number)
