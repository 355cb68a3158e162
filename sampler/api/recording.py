"""`Recording`: a stretch of time in a profiler's samples, which all of its recordings share."""

import os
import time
from collections.abc import Callable
from typing import Protocol, Self, TypeVar

from stillframe.sampler.api.profile import Profile
from stillframe.sampler.formats.output import Output
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.record.recorder import OpenRecording
from stillframe.sampler.record.session import Session
from stillframe.sampler.record.worker import Worker

_Result = TypeVar("_Result")


class _Profiler(Protocol):
    def _running(self) -> Worker | None: ...
    def _call(self, function: Callable[[Session], _Result], otherwise: _Result) -> _Result: ...


class Recording:
    """Every sample and marker from `start_time` on. As a context manager, it stops at the block's end."""

    def __init__(self, profiler: _Profiler, opened: OpenRecording) -> None:
        self._profiler, self._open = profiler, opened

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.is_active:
            self.stop()

    @property
    def start_time(self) -> int:
        """When the recording began or was last cut, on the clock of time.monotonic_ns()."""
        return self._open.start

    @property
    def is_active(self) -> bool:
        worker = self._profiler._running()
        return bool(worker and self._open in worker.session.recorder.recordings)

    def profile(self, *, since: int = 0, until: int | None = None) -> Profile:
        """The profile so far, or the part between two times from time.monotonic_ns(). Sampling goes on."""
        return self._ask(lambda session: session.profile(self._open, since, until))

    def text(self, format: str = "gecko") -> str:
        """The profile so far, as `Profile.text` gives it."""
        return self.profile().text(format)

    def cut(self) -> Profile:
        """Returns the profile so far, and starts afresh from that moment, so no sample is missed or given twice."""

        def cut(session: Session) -> ProfileData:
            data, old = session.profile(self._open), self._open
            start = session.caught_up_to if session.is_sampling else time.monotonic_ns()
            self._open = session.recorder.open(start, keep_totals=old.totals is not None)
            session.recorder.close(old)
            return data

        return self._ask(cut, write_off=True)

    def stop(self) -> bool:
        """Ends the recording and discards its data. Returns False if it had stopped already."""

        def stop(session: Session) -> bool:
            if self._open not in session.recorder.recordings:
                return False
            if len(session.recorder.recordings) == 1:
                session.pause()
            session.recorder.close(self._open)
            return True

        return self._profiler._call(stop, False)

    def stop_and_write(self, path: str | os.PathLike[str]) -> Profile:
        """Writes the profile, stops, and returns the profile. If the write fails, it raises and does not stop."""
        output, profile = Output(os.fspath(path)), self.profile()
        output.write(profile._data)
        self.stop()
        return profile

    def _ask(self, function: Callable[[Session], ProfileData], write_off: bool = False) -> Profile:
        def ask(session: Session) -> Profile | None:
            if self._open not in session.recorder.recordings:
                return None
            session.catch_up(write_off)
            return Profile._of(function(session))

        if profile := self._profiler._call(ask, None):
            return profile
        raise RuntimeError("the recording has stopped, and its data is gone. Ask before `stop`")
