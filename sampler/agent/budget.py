"""Keeps the CPU cost of sampling within a share of a core, by changing the rate.

Each sample is weighted by measured time, so a profile's times stay right when the rate changes.
"""

import time
from collections.abc import Callable

from stillframe.sampler.api.profiler import Profiler

_LOWEST_RATE = 1.0
_AIM, _SLACK = 0.85, 0.7  # shares of the budget: a change aims at the first, and the rate rises below the second
_GREATEST_STEP = 4
_SHORTEST_WINDOW = 500_000_000  # nanoseconds


class Budget:
    def __init__(self, profiler: Profiler, share: float, rate: float, warn: Callable[[str], None]) -> None:
        self.rate = self._asked = rate
        self._profiler, self._share, self._warn = profiler, share, warn
        self._since, self._counted = time.monotonic_ns(), profiler.statistics
        self._has_warned = False

    def check(self) -> None:
        (since, before), now, after = (self._since, self._counted), time.monotonic_ns(), self._profiler.statistics
        if now - since < _SHORTEST_WINDOW:
            return
        self._since, self._counted = now, after
        used = (after.cpu - before.cpu) / (now - since) / self._share
        if _SLACK <= used <= 1 or not before.ticks:  # the first window has the one-time cost of attaching
            return
        step = min(max(_AIM / max(used, 1e-9), 1 / _GREATEST_STEP), _GREATEST_STEP)
        rate = min(max(self.rate * step, _LOWEST_RATE), self._asked)
        if rate == self.rate:
            return
        if not self._has_warned:
            self._warn(
                f"sampling took {used * self._share:.1%} of a core, over --budget {100 * self._share:g}%, "
                f"so the rate is now {rate:.3g} Hz. It rises again when there is room."
            )
        self.rate, self._has_warned = rate, rate < self._asked
        self._profiler.set_rate(rate)
