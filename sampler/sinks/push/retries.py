"""Decides which upload to try next, and when.

One failure does not say whether the backend is down or rejects only that upload, so a different upload is tried next.
If that fails too, all uploads pause for longer. If it arrives, only the upload that failed has to wait.
"""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass

from stillframe.sampler.sinks.store.names import Name

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0
MAX_STRIKES = 16


@dataclass
class _Record:
    tries: int = 0
    strikes: int = 0  # how often it has failed again after another upload had arrived
    arrivals: int = 0  # how many uploads had arrived when this one last failed
    due: float = 0


class Retries:
    def __init__(self) -> None:
        self.is_order_stale = False
        self._records: dict[Name, _Record] = {}
        self._arrivals = 0
        self._failures = self._failed_uploads = 0  # since the last arrival
        self._paused_until = self._asked_until = 0.0

    def order(self, waiting: Sequence[Name]) -> tuple[list[Name], float | None]:
        """Takes the uploads, oldest first. Returns those that are due, best first, and the seconds until more are."""
        self._records = records = {name: self._records.get(name) or _Record() for name in waiting}
        self.is_order_stale = False
        now, paused_until = time.monotonic(), max(self._paused_until, self._asked_until)
        pauses = {name: max(record.due, paused_until) - now for name, record in records.items()}
        due = [name for name in waiting if pauses[name] <= 0]
        if self._failures:  # from either end in turn, as neighbours tend to fail for one reason
            due = sorted(due[:: -1 if self._failures % 2 else 1], key=lambda name: records[name].tries)
        else:
            due.sort(key=lambda name: records[name].strikes)
        return due, min((each for each in pauses.values() if each > 0), default=None)

    def arrived(self) -> None:
        self.is_order_stale = self._failures > 0
        self._arrivals += 1
        self._failures = self._failed_uploads = 0

    def failed(self, name: Name, asked: float) -> bool:
        """Returns whether to try the upload again, which in an outage is always. `asked` is the backend's delay."""
        record, now = self._records[name], time.monotonic()
        is_first = not record.tries or record.arrivals < self._arrivals  # since the last arrival
        record.strikes += is_first and record.tries > 0
        record.tries, record.arrivals = record.tries + 1, self._arrivals
        record.due = now + _pause(record.tries)
        self.is_order_stale = True
        self._failures += 1
        self._failed_uploads += is_first and not record.strikes
        self._paused_until, self._asked_until = now + _pause(self._failed_uploads), now + asked
        return record.strikes < MAX_STRIKES

    def hurry(self) -> None:
        """Ends our own pauses, but not one that the backend has asked for."""
        self._paused_until = 0
        for record in self._records.values():
            record.due = 0


def _pause(failures: int) -> float:
    return min(FIRST_PAUSE * 2.0 ** min(max(failures - 1, 0), 20), LONGEST_PAUSE) * random.uniform(0.8, 1.2)
