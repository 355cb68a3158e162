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

Wait = Callable[[float], bool]  # for so many seconds; says whether we are to end
_START_PATIENCE, _SETTLING = 1.0, 0.2
_POLL = 0.05


@contextmanager
def turn(store: Store, subject: str, patience: float, wait: Wait) -> Iterator[None]:
    """Waits until no other run, of ours or of cron's, takes the same subject on this machine into this store."""
    place = f"{os.uname().nodename} {os.readlink('/proc/self/ns/pid')} {subject}"
    byte = int.from_bytes(hashlib.sha256(os.fsencode(place)).digest()[:4])
    with store.lock_file() as file:
        until = time.monotonic() + patience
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
    """Yields what went wrong. It raises TargetGone if there is no target."""
    with profiler:
        until = time.monotonic() + _START_PATIENCE
        while not wait(_SETTLING) and not profiler.pids and time.monotonic() < until:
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
            data = json.dumps(dumps.as_json(taken := dump(pid), bool(taken.tasks))).encode()
            archive.put(archive.store.name(time.time_ns(), 0, f"dump-{pid}", DUMP), data)
        except TargetGone:
            continue
        except AttachError as error:
            yield str(error)
