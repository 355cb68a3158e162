"""`stillframe heap`"""

import sys
from argparse import Namespace

from attach.errors import Unsupported
from sampler.cli import console
from sampler.cli.launching import PASSED_ON, Relay, status_of
from sampler.cli.listing import overview
from sampler.cli.reading import warn_of_unused_labels
from sampler.cli.signals import HeldSignals
from sampler.cli.writing import default_name, write_all
from sampler.command import Command
from sampler.heap import HeapProfiler
from sampler.output import Output


def run(arguments: Namespace) -> int:
    paths = arguments.outputs or [default_name()] * (not arguments.json)
    lists = [Output(path, as_given=True) for path in paths if _is_list(path)]
    outputs = [Output(path) for path in paths if not _is_list(path)]
    given = {name: getattr(arguments, name) for name in ("interval", "depth", "table_size")}
    profiler = HeapProfiler(
        arguments.pid,
        command=arguments.command,
        features=["labels", *["auto_labels"] * arguments.automatic],
        labels=arguments.labels,
        subprocesses=arguments.subprocesses,
        on_warning=console.warn,
        on_progress=console.say,
        **{name: value for name, value in given.items() if value is not None},
    )
    status = 0
    if arguments.command:
        signals = HeldSignals(PASSED_ON)
        launch = profiler._launch_command().launch
        signals.serve(Relay(command := Command(launch), launch.pid))
        status = status_of(command)
    try:
        data = profiler.profile()._data
    except Unsupported as error:
        console.error(str(error))
        return status or 1
    if arguments.command and not profiler._source.is_final:
        data.facts = data.facts._replace(has_ended_abruptly=True)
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


def _is_list(path: str) -> bool:
    return path.lower().endswith(".json") and not path.lower().endswith(".speedscope.json")
