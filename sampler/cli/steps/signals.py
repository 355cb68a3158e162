"""Receives signals on a thread of their own, so that no signal can interrupt the writing of a profile."""

import signal
import threading
from collections.abc import Callable

ENDING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
PASSED_ON = ENDING | {signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH, signal.SIGALRM}  # to a command


class BlockedSignals:
    def __init__(self, signals: set[signal.Signals]) -> None:
        """Blocks the signals. Call this before any other thread starts, as threads inherit the mask."""
        if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # under nohup
            signals = signals - {signal.SIGHUP}
        self.numbers = signals
        signal.pthread_sigmask(signal.SIG_BLOCK, signals)

    def serve(self, handle: Callable[[signal.struct_siginfo], object]) -> None:
        """Calls `handle` for each signal from now on. Unlike a signal handler, it is told who sent the signal."""

        def run() -> None:
            while True:
                handle(signal.sigwaitinfo(self.numbers))

        threading.Thread(target=run, daemon=True).start()
