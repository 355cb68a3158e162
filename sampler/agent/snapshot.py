"""One snapshot: a dump and a profile of each match."""

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stillframe.attach.errors import AttachError, TargetGone
from stillframe.sampler.api import dumps
from stillframe.sampler.api.profiler import Profiler
from stillframe.sampler.api.target import Dump
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.sinks.archive import Archive
from stillframe.sampler.sinks.store.directory import Store
from stillframe.sampler.sinks.store.names import DUMP

Wait = Callable[[float], bool]  # waits up to that many seconds, and returns whether we were told to end
_MATCH_TIMEOUT, _ATTACH_TIME = 1.0, 0.2  # seconds to wait for a first match, and for all matches to be attached
_POLL = 0.05


@contextmanager
def lock(store: Store, subject: str, timeout: float, wait: Wait) -> Iterator[None]:
    """Keeps two snapshots of the same targets into this store from overlapping. Each subject locks its own byte."""
    place = f"{os.uname().nodename} {os.readlink('/proc/self/ns/pid')} {subject}"
    byte = int.from_bytes(hashlib.sha256(os.fsencode(place)).digest()[:4])
    with store.lock_file() as file:
        until = time.monotonic() + timeout
        while True:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
                break
            except (BlockingIOError, PermissionError):
                if time.monotonic() > until or wait(_POLL):
                    raise ProfileError(
                        f"an earlier snapshot of {subject} still runs. Schedule them further apart."
                    ) from None
        yield


def take(
    profiler: Profiler, dump: Callable[[int], Dump], archive: Archive, kind: str, seconds: float, wait: Wait
) -> Iterator[str]:
    """Takes the snapshot, and yields a sentence for each problem. Raises TargetGone if there is no target."""
    with profiler:
        until = time.monotonic() + _MATCH_TIMEOUT
        while not wait(_ATTACH_TIME) and not profiler.pids and time.monotonic() < until:
            pass
        if not profiler.pids:
            raise TargetGone("no Python process that can be read matches. See what runs with `pgrep -af python`.")
        with profiler.start_recording(keep_totals=True) as recording:
            until = recording.start_time / 1e9 + seconds
            while profiler.is_active and (left := until - time.monotonic()) > 0 and not wait(min(left, 0.25)):
                pass
            profiler.pause()
            profile = recording.profile()._data
        archive.keep(profile, kind)
        if profile.duration < 0.9e9 * seconds:
            yield f"the profile has only {profile.duration / 1e9:.1f} of {seconds:g} s. {profiler.error or ''}".strip()
        if refusals := profiler.statistics.refusals:
            yield f"{refusals} matching processes could not be read. See the warnings above."
        pids = profiler.pids
    for pid in pids:
        try:
            store_dump(archive, dump(pid), f"dump-{pid}")
        except TargetGone:
            continue
        except AttachError as error:
            yield str(error)


def store_dump(archive: Archive, dump: Dump, kind: str, folder: str = "") -> None:
    data = json.dumps(dumps.as_json(dump, bool(dump.tasks))).encode()
    archive.put(archive.store.name(time.time_ns(), 0, kind, DUMP), data, folder)
