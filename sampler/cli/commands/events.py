"""`stillframe events`: profiles perf events, or an application's own events."""

from argparse import Namespace
from contextlib import suppress

from stillframe.attach.errors import AttachError, Unsupported
from stillframe.attach.process.rendezvous import EVENTS_VARIABLE, Launch, SharedMemory
from stillframe.sampler.cli.commands import record
from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.display.listing import overview
from stillframe.sampler.cli.steps.application_events import Tables, read_running, read_tables
from stillframe.sampler.cli.steps.launching import Relay, exit_status_of
from stillframe.sampler.cli.steps.outputs import default_name, write_all
from stillframe.sampler.cli.steps.signals import ENDING, PASSED_ON, BlockedSignals
from stillframe.sampler.formats.output import Output
from stillframe.sampler.record.command import Command
from stillframe.sampler.sources.application.reader import EventTable


def run(arguments: Namespace) -> int:
    if arguments.event.kind != "app":
        return record.run(arguments, overview, event=str(arguments.event), every=arguments.every)
    outputs = [*map(Output, arguments.outputs or [default_name()])]
    signals = BlockedSignals(PASSED_ON if arguments.command else ENDING)
    if not arguments.command:
        profile = read_running(arguments, signals)
        return int(not write_all(profile, outputs, arguments, overview(profile)))

    tables: Tables = []

    def add_table(pid: int, memory: SharedMemory, is_fork: bool) -> None:
        with suppress(AttachError):
            tables.append((pid, EventTable(memory)))

    launch = Launch(arguments.command, lambda address: {EVENTS_VARIABLE: address}, add_table, lambda: None)
    signals.serve(relay := Relay(command := Command(launch), launch.pid))
    command.wait(arguments.duration)
    try:
        profile = read_tables(tables, arguments.event.name)
        profile.facts = profile.facts._replace(whole_runs=int(relay.has_ended_by_itself))
        written = write_all(profile, outputs, arguments, overview(profile))
    except Unsupported as error:
        console.error(str(error))
        written = False
    return exit_status_of(command) or int(not written)
