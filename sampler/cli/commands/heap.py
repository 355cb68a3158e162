"""`stillframe heap`"""

import os
import resource
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress

from stillframe.attach.errors import Unsupported
from stillframe.sampler.api.heap import HeapProfiler, LastHeap
from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.display.listing import overview
from stillframe.sampler.cli.steps.launching import PASSED_ON, Relay, status_of
from stillframe.sampler.cli.steps.outputs import default_name, write_all
from stillframe.sampler.cli.steps.sampling import warn_of_unused_labels
from stillframe.sampler.cli.steps.signals import HeldSignals
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats import format_of
from stillframe.sampler.formats.output import Output
from stillframe.sampler.model.transform import with_root_frames
from stillframe.sampler.record.command import Command


class _LastHeapFiles:
    """A file for each last heap that the profiler keeps, beside the first output that is a file."""

    def __init__(self, paths: Sequence[str], root_labels: Sequence[str]) -> None:
        files = [each for each in paths if os.path.isfile(each) or not os.path.exists(each)]
        path = min(files, key=_is_list, default=default_name())
        self._extension = ".pb.gz" if _is_list(path) else format_of(path).extension
        self._stem = path[: -len(".json" if _is_list(path) else self._extension)]
        self._root_labels = root_labels
        self._written: set[str] = set()

    def save(self, last: LastHeap, kept: Sequence[LastHeap]) -> None:
        how = "ended with no shutdown, and may have been killed" if last.cause == "unknown" else None
        event, path = f"Process {last.pid} {how or f'was killed by {last.cause}'}", self._path(last)
        try:
            Output(path).write(with_root_frames(last.profile._data, self._root_labels))
        except ProfileError as error:
            console.warn(f"{event}: {error}")
            return
        self._written.add(path)
        for old in self._written - {*map(self._path, kept)}:
            self._written.remove(old)
            with suppress(OSError):
                os.unlink(os.path.expanduser(old))
        console.say(f"{event}. Wrote its last heap to {path}")

    def _path(self, last: LastHeap) -> str:
        return f"{self._stem}.{'unknown' if last.cause == 'unknown' else 'killed'}-{last.pid}{self._extension}"


def run(arguments: Namespace) -> int:
    paths = arguments.outputs or [default_name()] * (not arguments.json)
    lists = [Output(path, as_given=True) for path in paths if _is_list(path)]
    outputs = [Output(path) for path in paths if not _is_list(path)]
    given = {name: getattr(arguments, name) for name in ("interval", "depth", "table_size")}
    last_heaps = _LastHeapFiles(paths, arguments.root_labels)
    profiler: HeapProfiler = HeapProfiler(
        arguments.pid,
        command=arguments.command,
        features=["labels", *["auto_labels"] * (not arguments.no_auto_labels)],
        labels=arguments.labels,
        subprocesses=arguments.subprocesses,
        on_warning=console.warn,
        on_progress=console.say,
        on_killed=lambda last: last_heaps.save(last, profiler.killed),
        **{name: value for name, value in given.items() if value is not None},
    )
    status = 0
    if arguments.command:
        signals = HeldSignals(PASSED_ON)
        launch = profiler._launch_command().launch
        _raise_descriptor_limit()
        signals.serve(relay := Relay(command := Command(launch), launch.pid))
        status = status_of(command)
    try:
        data = profiler.profile()._data
    except Unsupported as error:
        console.error(str(error))
        return status or 1
    if arguments.command:
        is_whole = relay.has_ended_by_itself and data.facts.is_whole_run
        data.facts = data.facts._replace(has_ended_abruptly=not profiler._source.is_final, whole_runs=int(is_whole))
    written = write_all(data, outputs, arguments.root_labels, overview(data))
    for output in lists:
        output.write_encoded(profiler._json().encode())
        console.say(f"Wrote {output.path}")
    if arguments.json:
        sys.stdout.write(profiler._json())
    elif not arguments.outputs and not arguments.command:
        print(paths[0])
    warn_of_unused_labels(arguments, data.label_keys())
    return status or int(not written)


def _raise_descriptor_limit() -> None:
    """Each living descendant takes up to three. The command has been started, and keeps the limit that it had."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _is_list(path: str) -> bool:
    return path.lower().endswith(".json") and not path.lower().endswith(".speedscope.json")
