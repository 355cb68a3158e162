"""Takes signals on a thread of their own, so that none can cut the writing of a profile short."""

import signal
import threading
from collections.abc import Callable


class HeldSignals:
    def __init__(self, signals: set[signal.Signals]) -> None:
        """They wait from now on. Call this before any other thread starts."""
        if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # under nohup
            signals = signals - {signal.SIGHUP}
        self.held = signals
        signal.pthread_sigmask(signal.SIG_BLOCK, signals)

    def serve(self, handle: Callable[[signal.struct_siginfo], object]) -> None:
        """Unlike a signal handler, `handle` is told who sent each."""

        def run() -> None:
            while True:
                handle(signal.sigwaitinfo(self.held))

        threading.Thread(target=run, daemon=True).start()
