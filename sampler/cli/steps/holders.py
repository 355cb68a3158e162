"""`stillframe heap --holders`: who holds the memory of a process or a core file."""

from argparse import Namespace

from stillframe.sampler.api.core import Core
from stillframe.sampler.api.holders import find_holders
from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.display.holders import overview
from stillframe.sampler.cli.steps.outputs import default_name, write_all
from stillframe.sampler.formats.output import Output


def run(arguments: Namespace) -> int:
    outputs = [*map(Output, arguments.outputs or [default_name()])]
    target = arguments.pid if arguments.core is None else Core(arguments.core, arguments.sysroot)
    profile = find_holders(
        target, subprocesses=arguments.subprocesses, on_warning=console.warn, on_progress=console.progress
    )._data
    return int(not write_all(profile, outputs, arguments, overview(profile)))
