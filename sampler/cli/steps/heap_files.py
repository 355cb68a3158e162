"""The extra files of `stillframe heap`: the last heaps of processes that were killed, and the peak so far."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from stillframe.attach.errors import AttachError
from stillframe.sampler.api.heap import HeapProfiler, LastHeap
from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.steps.outputs import default_name
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats import format_of, is_sample_list
from stillframe.sampler.formats.output import Output
from stillframe.sampler.model.transform import with_root_frames

_LOOK_EVERY = 0.5  # seconds
_GROWTH, _TIME_SHARE = 1.1, 100  # the peak so far is written after this growth, in one part in so many of the time


class HeapFiles:
    """These files are named after the first regular output file."""

    def __init__(self, paths: Sequence[str], root_labels: Sequence[str], at_peak: bool) -> None:
        files = [each for each in paths if os.path.isfile(each) or not os.path.exists(each)]
        path = min(files, key=is_sample_list, default=default_name())
        self._extension = ".pb.gz" if is_sample_list(path) else format_of(path).extension
        self._stem = path[: -len(".json" if is_sample_list(path) else self._extension)]
        self._root_labels, self._at_peak = root_labels, at_peak
        self._written: set[str] = set()

    @contextmanager
    def keeping_peak(self, profiler: HeapProfiler) -> Iterator[None]:
        """Keeps the peak so far in a file, because a container's processes may all be killed together."""
        path, is_over = f"{self._stem}.so-far{self._extension}", threading.Event()
        writer = threading.Thread(target=self._keep_peak, args=(profiler, path, is_over), daemon=True)
        writer.start()
        try:
            yield
        finally:
            is_over.set()
            writer.join()
            with suppress(OSError):
                os.unlink(os.path.expanduser(path))

    def _keep_peak(self, profiler: HeapProfiler, path: str, is_over: threading.Event) -> None:
        written, pause = 0, _LOOK_EVERY
        while not is_over.wait(pause):
            began = time.thread_time()
            with suppress(AttachError, ProfileError):  # the final write reports these
                if (size := profiler._peak_size()) > _GROWTH * written:
                    written = size
                    Output(path).write(with_root_frames(profiler.peak()._data, self._root_labels))
            pause = max(_LOOK_EVERY, _TIME_SHARE * (time.thread_time() - began))

    def save(self, last: LastHeap, kept: Sequence[LastHeap]) -> None:
        """Keeps a file for each last heap that the profiler keeps."""
        how = "ended with no shutdown, and may have been killed" if last.cause == "unknown" else None
        news, path = f"Process {last.pid} {how or f'was killed by {last.cause}'}", self._path(last)
        try:
            Output(path).write(
                with_root_frames((last.peak if self._at_peak else last.profile)._data, self._root_labels)
            )
        except ProfileError as error:
            console.warn(f"{news}: {error}")
            return
        self._written.add(path)
        for old in self._written - {*map(self._path, kept)}:
            self._written.remove(old)
            with suppress(OSError):
                os.unlink(os.path.expanduser(old))
        console.say(f"{news}. Wrote its {'peak' if self._at_peak else 'last heap'} to {path}")

    def _path(self, last: LastHeap) -> str:
        return f"{self._stem}.{'unknown' if last.cause == 'unknown' else 'killed'}-{last.pid}{self._extension}"
