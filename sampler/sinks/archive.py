"""Writes each profile to the store and to every backend's spool, and copes with a store that cannot be written."""

import errno
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from stillframe.sampler.formats.pprof import timeline, write_digest
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.sinks.push.spool import Spool
from stillframe.sampler.sinks.store.directory import NO_ROOM, SPOOL, Store
from stillframe.sampler.sinks.store.names import Name

_MAX_UNSAVED = 8 << 20
_EXIT_TIMEOUT = 5.0  # seconds for uploads after SIGTERM; Docker sends SIGKILL after ten


class Archive:
    def __init__(
        self, store: Store, spools: Sequence[Spool], warn: Callable[[str], None], saved: Callable[[str], None]
    ) -> None:
        """`saved` is called with the path of each file that has been written."""
        self.store, self.spools = store, spools
        self.written = self.failures = self.lost = 0
        self.problem: str | None = None  # why the store cannot be written, for as long as that is so
        self._unsaved: deque[tuple[Name, bytes, str]] = deque()
        self._warn, self._saved = warn, saved
        self._has_told_of_eviction = False
        self._writing = threading.RLock()  # the agent's HTTP threads store files too
        store.before_evicting_upload = self._count_evicted
        if spools:
            store.require(SPOOL)
        if not store.can_be_private:
            warn(f"the file system of {store.directory} lets every user read its files. Mount it with a stricter mode.")

    def keep(self, profile: ProfileData, kind: str, folder: str = "") -> Name:
        """Stores and pushes a profile. One that goes into a `folder` repeats other files' samples, so is not pushed,
        and has their timestamps."""
        name = self.store.name(profile.start_time, profile.duration, kind)
        with self._writing:
            self.put(name, (timeline if folder else write_digest).encode(profile), folder)
            for spool in self.spools if profile.totals and not folder else ():
                spool.add(profile, kind)
        return name

    def put(self, name: Name, data: bytes, folder: str = "") -> None:
        """Stores a file. If that fails, the file waits in memory, and is tried again after the next good write."""
        with self._writing:
            self._put(name, data, folder)

    def _put(self, name: Name, data: bytes, folder: str) -> None:
        if error := self._write(name, data, folder):
            self._unsaved.append((name, data, folder))
        else:
            error = self._catch_up()
        self.problem = f"{error.strerror}. {_remedy(error)}" if error else None
        if error:
            self.failures += 1
            self._warn(f"cannot write to {self.store.directory}: {self.problem}")
        elif self.store.evicted and not self._has_told_of_eviction:
            self._has_told_of_eviction = True
            self._warn(
                f"the volume of {self.store.directory} is full, so the oldest files go before their time. "
                "Make room, or lower --max-size."
            )
        while sum(len(each) for _, each, _ in self._unsaved) > _MAX_UNSAVED:
            self._give_up(self._unsaved.popleft()[0])
        self.store.prune()

    def _write(self, name: Name, data: bytes, folder: str) -> OSError | None:
        try:
            path = self.store.put(name, data, folder)
        except OSError as error:
            return error
        self.written += 1
        self._saved(path)
        return None

    def _catch_up(self) -> OSError | None:
        """Tries every waiting file, the newest first, so that one which can never be written holds up no other."""
        waiting, last_error = [*self._unsaved], None
        self._unsaved.clear()
        for each in reversed(waiting):
            error = self._write(*each)
            if error and error.errno in NO_ROOM:  # a newer file did fit, and on a full volume the older ones give way
                self._give_up(each[0])
            elif error:
                self._unsaved.appendleft(each)
                last_error = error
        return last_error

    def _give_up(self, name: Name) -> None:
        self.lost += 1
        self._warn(f"gave up writing {name}")

    def _count_evicted(self, name: Name) -> None:
        for spool in self.spools:
            if name in spool.waiting():
                spool.counts["given_up"] += 1
                self._warn(f"gave up pushing {name} to {spool.backend.address}: the store's volume is full")

    def drain(self, seconds: float = _EXIT_TIMEOUT) -> bool:
        """Waits for the uploads of all spools at once, and returns whether none is left."""
        until = time.monotonic() + seconds
        for spool in self.spools:
            spool.drain(0)
        left = [spool for spool in self.spools if not spool.drain(until)]
        for spool in left:
            self._warn(f"{len(spool.waiting())} uploads for {spool.backend.address} wait in the spool for the next run")
        return not left


def _remedy(error: OSError) -> str:
    if error.errno in NO_ROOM:
        return "Deleting old profiles does not free enough, so make room on its volume."
    if error.errno == errno.EROFS:
        return "Mount it for writing, or give --store another directory."
    return "Put that right, or give --store another directory."
