"""Takes signals between steps of the work, so that none can cut the writing of a profile short."""

import ctypes
import os
import signal
from collections.abc import Iterator


class HeldSignals:
    def __init__(self, signals: set[signal.Signals]) -> None:
        self._signals = signals
        signal.pthread_sigmask(signal.SIG_BLOCK, signals)
        mask = (ctypes.c_uint64 * 16)(sum(1 << number - 1 for number in signals))
        # Readable while one is waiting. A handler could not tell who sent it.
        self.descriptor: int = ctypes.CDLL(None).signalfd(-1, mask, os.O_CLOEXEC)

    def take(self) -> Iterator[signal.struct_siginfo]:
        while info := signal.sigtimedwait(self._signals, 0):
            yield info
