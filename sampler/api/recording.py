"""The library's recordings: spans of time over a profiler's shared samples."""

import os
import time
from collections.abc import Callable
from typing import Protocol, Self, TypeVar

from stillframe.sampler.api.profile import Profile
from stillframe.sampler.formats.output import Output
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.record.recorder import Span
from stillframe.sampler.record.session import Session
from stillframe.sampler.record.worker import Worker

_Result = TypeVar("_Result")


class _Profiler(Protocol):
    def _running(self) -> Worker | None: ...
    def _call(self, function: Callable[[Session], _Result], otherwise: _Result) -> _Result: ...


class Recording:
    """Every sample and marker from `start_time` on. As a context manager, it stops at the block's end."""

    def __init__(self, profiler: _Profiler, span: Span) -> None:
        self._profiler, self._span = profiler, span

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.is_active:
            self.stop()

    @property
    def start_time(self) -> int:
        """As time.monotonic_ns() counts."""
        return self._span.start

    @property
    def is_active(self) -> bool:
        worker = self._profiler._running()
        return bool(worker and self._span in worker.session.recorder.spans)

    def profile(self, *, since: int = 0, until: int | None = None) -> Profile:
        """Its data so far, or that of a window in it. Sampling goes on."""
        return Profile._of(self._ask(lambda session: self._data(session, since, until)))

    def text(self, format: str = "gecko") -> str:
        """Its data so far, as `Profile.text` gives it."""
        return self.profile().text(format)

    def cut(self) -> Profile:
        """Its data so far. It then starts again from that very moment, so no sample is missed or given twice."""

        def cut(session: Session) -> ProfileData:
            data, old = self._data(session, settle=True), self._span
            start = session.caught_up_to if session.is_sampling else time.monotonic_ns()
            self._span = session.recorder.open(start, keep_totals=old.older is not None)
            session.recorder.close(old)
            return data

        return Profile._of(self._ask(cut))

    def stop(self) -> bool:
        """Discards its data. Returns False if it had stopped already."""

        def stop(session: Session) -> bool:
            if self._span not in session.recorder.spans:
                return False
            if len(session.recorder.spans) == 1:
                session.pause()
            session.recorder.close(self._span)
            return True

        return self._profiler._call(stop, False)

    def stop_and_write(self, path: str | os.PathLike[str]) -> Profile:
        """Returns what was written. If that cannot be written, it raises and the recording goes on."""
        output, profile = Output(os.fspath(path)), self.profile()
        output.write(profile._data)
        self.stop()
        return profile

    def _ask(self, function: Callable[[Session], ProfileData]) -> ProfileData:
        data = self._profiler._call(lambda each: function(each) if self._span in each.recorder.spans else None, None)
        if data is None:
            raise RuntimeError("the recording has stopped, and its data is gone. Ask before `stop`")
        return data

    def _data(self, session: Session, since: int = 0, until: int | None = None, settle: bool = False) -> ProfileData:
        session.catch_up(settle)
        return session.profile(self._span, since, until)
