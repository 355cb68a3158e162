"""`stillframe heap`: profiles a program's memory, through the heap probe or by finding its holders."""

import resource
import sys
from argparse import Namespace
from contextlib import nullcontext, suppress

from stillframe.attach.errors import Unsupported
from stillframe.sampler.api.heap import HeapProfiler, NoProbe
from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.display.heap import heap_overview
from stillframe.sampler.cli.steps.heap_files import HeapFiles
from stillframe.sampler.cli.steps.launching import Relay, exit_status_of
from stillframe.sampler.cli.steps.outputs import default_name, write_all
from stillframe.sampler.cli.steps.sampling import warn_of_unused_labels
from stillframe.sampler.cli.steps.signals import PASSED_ON, BlockedSignals
from stillframe.sampler.formats import is_sample_list
from stillframe.sampler.formats.output import Output
from stillframe.sampler.record.command import Command


def run(arguments: Namespace) -> int:
    if not arguments.holders and arguments.core is None:
        try:
            return _from_probe(arguments)
        except NoProbe:
            if arguments.peak or arguments.json or any(map(is_sample_list, arguments.outputs or ())):
                raise
        console.say(
            f"Process {arguments.pid} has no heap probe, so this shows who holds its memory, as --holders does. "
            "To see who allocates it, start it as `stillframe heap -- CMD`."
        )
    from stillframe.sampler.cli.steps import holders

    return holders.run(arguments)


def _from_probe(arguments: Namespace) -> int:
    paths = arguments.outputs or [default_name()] * (not arguments.json)
    lists = [Output(path, as_given=True) for path in paths if is_sample_list(path)]
    outputs = [Output(path) for path in paths if not is_sample_list(path)]
    given = {name: getattr(arguments, name) for name in ("interval", "depth", "table_size")}
    files = HeapFiles(paths, arguments.root_labels, arguments.peak)
    profiler: HeapProfiler = HeapProfiler(
        arguments.pid,
        command=arguments.command,
        features=["labels", *["auto_labels"] * (not arguments.no_auto_labels), *["native"] * arguments.native],
        labels=arguments.labels,
        label_files=arguments.label_files,
        subprocesses=arguments.subprocesses,
        on_warning=console.warn,
        on_progress=console.say,
        on_killed=lambda last: files.save(last, profiler.killed),
        **{name: value for name, value in given.items() if value is not None},
    )
    status = 0
    if arguments.command:
        signals = BlockedSignals(PASSED_ON)
        launch = profiler._launch_command().launch
        _raise_descriptor_limit()
        signals.serve(relay := Relay(command := Command(launch), launch.pid))
        with files.keeping_peak(profiler) if arguments.peak else nullcontext():
            status = exit_status_of(command)
    try:
        profiler._update()
    except Unsupported as error:
        if not arguments.command:
            raise
        console.error(str(error))
        return status or 1
    peak = profiler._data(at_peak=True)
    data = peak if arguments.peak else profiler._data(at_peak=False)
    if arguments.command:
        is_whole = relay.has_ended_by_itself and data.facts.is_whole_run
        data.facts = data.facts._replace(
            has_ended_abruptly=profiler._source.has_ended_abruptly, whole_runs=int(is_whole)
        )
    written = write_all(data, outputs, arguments, heap_overview(data, peak))
    for output in lists:
        output.write_encoded(profiler._json(arguments.peak).encode())
        console.say(f"Wrote {output.path}")
    if arguments.json:
        sys.stdout.write(profiler._json(arguments.peak))
    warn_of_unused_labels(arguments, data.label_keys())
    return status or int(not written)


def _raise_descriptor_limit() -> None:
    """Each live descendant costs us up to three descriptors. The command has already started, so its limit stays."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
