"""A store and its spools: where the agent and snapshots put all that they take."""

import time
from collections import deque
from collections.abc import Callable, Sequence

from sampler.formats import pprof
from sampler.model import ProfileData
from sampler.sinks.names import Name
from sampler.sinks.spool import Spool
from sampler.sinks.store import Store

_MAX_UNSAVED = 8 << 20


class Archive:
    def __init__(
        self, store: Store, spools: Sequence[Spool], warn: Callable[[str], None], saved: Callable[[str], None]
    ) -> None:
        """`saved` is told each path."""
        self.store, self.spools = store, spools
        self.written = self.failures = self.lost = 0
        self.unsaved: deque[tuple[Name, bytes, str]] = deque()
        self._warn, self._saved = warn, saved

    def keep(self, profile: ProfileData, kind: str, within: str = "") -> None:
        """One that goes `within` a subdirectory repeats samples of others, so it is not pushed."""
        self.put(self.store.name(profile.start_time, profile.duration, kind), pprof.encode(profile), within)
        for spool in self.spools if profile.totals and not within else ():
            spool.add(profile, kind)

    def put(self, name: Name, data: bytes, within: str = "") -> None:
        """What cannot be written waits in memory for the next time."""
        self.unsaved.append((name, data, within))
        try:
            while self.unsaved:
                path = self.store.put(*self.unsaved[0])
                self.unsaved.popleft()
                self.written += 1
                self._saved(path)
        except OSError as error:
            self.failures += 1
            self._warn(f"cannot write to {self.store.directory}: {error.strerror}. Make room, or lower --max-size.")
        while sum(len(each) for _, each, _ in self.unsaved) > _MAX_UNSAVED:
            self.lost += 1
            self._warn(f"gave up writing {self.unsaved.popleft()[0]}")
        self.store.prune()

    def drain(self, seconds: float) -> bool:
        """Returns whether no upload is left."""
        until = time.monotonic() + seconds
        for spool in self.spools:
            spool.drain(0)
        left = [spool for spool in self.spools if not spool.drain(until)]
        for spool in left:
            self._warn(f"{len(spool.waiting())} uploads for {spool.backend.address} wait in the spool for the next run")
        return not left
