"""Uploads wait on disk, as files of the store's own format, and a thread sends them."""

import fcntl
import hashlib
import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.sinks.push.backend import Backend, Postponed, Refused
from stillframe.sampler.sinks.push.retries import LONGEST_PAUSE, Retries
from stillframe.sampler.sinks.store.directory import SPOOL, Store
from stillframe.sampler.sinks.store.names import Name

_LOCKED_POLL = 1.0  # seconds between looks at uploads that another writer has locked


class Spool:
    def __init__(self, store: Store, backend: Backend, max_size: int, warn: Callable[[str], None]) -> None:
        self.backend = backend
        self.counts = Counter(sent=0, failures=0, given_up=0)
        self.problem: str | None = None  # why the latest try failed, until an upload arrives; it has no secret in it
        self._store, self._max_size, self._warn = store, max_size, warn
        digest = hashlib.sha256(backend.address.encode(errors="replace")).hexdigest()[:12]
        self._folder = os.path.join(SPOOL, f"{backend.protocol}-{digest}")
        self._directory = os.path.join(store.directory, self._folder)
        self._has_news, self._is_hurried = threading.Event(), threading.Event()
        self._counting = threading.Lock()
        self._retries, self._complaints = Retries(), 0
        threading.Thread(target=self._run, name="push", daemon=True).start()

    def waiting(self) -> list[Name]:
        return self._store.names(self._folder)

    def add(self, profile: ProfileData, kind: str) -> None:
        for data in self.backend.uploads(profile):
            name = self._store.name(profile.start_time, profile.duration, kind)
            try:
                self._store.put(name, data, self._folder)
            except OSError as error:
                self._give_up(name, f"the spool cannot be written: {error.strerror}")
        room = self._max_size
        for at, name in enumerate(reversed(self.waiting())):
            with suppress(FileNotFoundError):  # it has just been sent
                room -= os.path.getsize(self._path(name))
                if room < 0 and at:
                    self._claim(name, lambda _: self._give_up(name, "the spool is full (--spool-size)"))  # noqa: B023
        self._has_news.set()

    def drain(self, until: float) -> bool:
        """Tries at once, unless the backend has asked for a delay. Returns whether nothing waits any more."""
        self._is_hurried.set()
        self._has_news.set()
        while self.waiting() and time.monotonic() < until:
            time.sleep(0.02)
        return not self.waiting()

    def _path(self, name: Name) -> str:
        return os.path.join(self._directory, str(name))

    def _give_up(self, name: Name, reason: str) -> None:
        with self._counting:
            self.counts["given_up"] += 1
        self.problem = reason
        self._warn(f"gave up pushing {name} to {self.backend.address}: {reason}")

    def _claim(self, name: Name, settle: Callable[[bytes], None]) -> bool:
        """Locks the upload, calls `settle`, and deletes it. Returns False if another writer or thread got it first."""
        with suppress(FileNotFoundError, BlockingIOError), self._store.open(name, self._folder) as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(file.fileno()).st_nlink:
                settle(file.read())
                os.unlink(self._path(name))
                return True
        return False

    def _send(self, name: Name, data: bytes) -> None:
        """Raises Postponed if the upload is to stay."""
        try:
            self.backend.send(name, data)
        except Postponed as error:
            if self._retries.failed(name, error.delay):
                raise
            reason = f"it keeps failing while others arrive: {error}"
        except Exception as error:  # a damaged file must not block those behind it
            reason = str(error) if isinstance(error, Refused) else f"it is damaged ({type(error).__name__})"
        else:
            self.counts["sent"] += 1
            self._retries.arrived()
            self._complaints, self.problem = 0, None
            return
        self.counts["failures"] += 1
        self._give_up(name, reason)

    def _try(self, name: Name) -> bool:
        """Returns False if another writer got the upload first."""
        try:
            return self._claim(name, partial(self._send, name))
        except Postponed as error:
            self._complain(error)
        except OSError as error:
            self._retries.failed(name, 0)
            self._complain(error)
        return True

    def _complain(self, error: Exception) -> None:
        self.counts["failures"] += 1
        self._complaints += 1
        self.problem = str(error)
        if self._complaints.bit_count() == 1:  # warns at the 1st, 2nd, 4th, 8th... failure in a row
            self._warn(f"cannot push to {self.backend.address}, and will try again: {error}")

    def _run(self) -> None:
        while True:
            self._has_news.clear()
            if self._is_hurried.is_set():
                self._is_hurried.clear()
                self._retries.hurry()
            try:
                due, pause = self._retries.order(self.waiting())
            except OSError as error:
                self._complain(error)
                due, pause = [], LONGEST_PAUSE
            has_tried = False
            for name in due:
                has_tried |= self._try(name)
                if self._retries.is_order_stale:
                    break
            if not has_tried:
                self._has_news.wait(min(pause or _LOCKED_POLL, _LOCKED_POLL) if due else pause)
