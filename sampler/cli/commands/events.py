"""`stillframe events`"""

import threading
import time
from argparse import Namespace
from contextlib import suppress

from stillframe.attach.errors import AttachError, TargetGone, TornRead, Unsupported
from stillframe.attach.process.family import descendants
from stillframe.attach.process.procfs import Process
from stillframe.attach.process.rendezvous import EVENTS_VARIABLE, Launch, SharedMemory
from stillframe.attach.target.attaching import attach_to, open_process
from stillframe.sampler.cli.commands import record
from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.display.listing import overview
from stillframe.sampler.cli.display.tables import shortened
from stillframe.sampler.cli.steps.launching import ENDING, PASSED_ON, Relay, status_of
from stillframe.sampler.cli.steps.outputs import default_name, write_all
from stillframe.sampler.cli.steps.signals import HeldSignals
from stillframe.sampler.formats.output import Output
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.merging import merge
from stillframe.sampler.record.command import Command
from stillframe.sampler.record.session import LEFT_OUT
from stillframe.sampler.sources.application.reader import EventTable, tables_in

_POLL = 0.5

_Tables = list[tuple[int, EventTable]]  # each with its process


def run(arguments: Namespace) -> int:
    if arguments.event.kind != "app":
        return record.run_with(arguments, overview, event=str(arguments.event), every=arguments.every)
    outputs = [*map(Output, arguments.outputs or [default_name()])]
    signals = HeldSignals(PASSED_ON if arguments.command else ENDING)
    if not arguments.command:
        written = _write(_of_running(arguments, signals), outputs, arguments)
        if written and not arguments.outputs:
            print(outputs[0].path)
        return int(not written)

    tables: _Tables = []

    def greet(pid: int, memory: SharedMemory, is_fork: bool) -> None:
        with suppress(AttachError):
            tables.append((pid, EventTable(memory)))

    launch = Launch(arguments.command, lambda address: {EVENTS_VARIABLE: address}, greet, lambda: None)
    signals.serve(relay := Relay(command := Command(launch), launch.pid))
    command.wait(arguments.duration)
    try:
        wanted = _named(tables, arguments.event.name)
        profile = _sum([_read(pid, table, wanted) for pid, table in wanted])
        profile.facts = profile.facts._replace(whole_runs=int(relay.has_ended_by_itself))
        written = _write(profile, outputs, arguments)
    except Unsupported as error:
        console.error(str(error))
        written = False
    return status_of(command) or int(not written)


def _of_running(arguments: Namespace, signals: HeldSignals) -> ProfileData:
    """All so far, or those of the next --duration. The last reading is kept, in case the process ends meanwhile."""
    process = open_process(arguments.pid)
    if not arguments.subprocesses:
        attach_to(process, nonblocking=True)  # for its diagnosis
    found = [(process.pid, each) for each in tables_in(process).values()]
    below: _Tables = []
    for pid in descendants(process.pid):
        with suppress(AttachError):
            below += [(pid, each) for each in tables_in(Process(pid)).values()]
    if arguments.subprocesses:
        found += below
    elif any(table.head.name == arguments.event.name for _, table in below):
        console.warn(LEFT_OUT.format(process.pid))
    tables, ending = _named(found, arguments.event.name), threading.Event()
    latest = {table: _read(pid, table, tables) for pid, table in tables}
    if arguments.duration:
        signals.serve(lambda _: ending.set())
        latest = {table: table.profile(start_again=True).without_samples() for table in latest}
        until = time.monotonic() + arguments.duration
        while (left := until - time.monotonic()) > 0 and not ending.is_set() and process.is_alive():
            ending.wait(min(left, _POLL))
            for pid, table in tables:
                with suppress(TargetGone, TornRead):
                    latest[table] = _read(pid, table, tables)
    return _sum([*latest.values()])


def _named(tables: _Tables, name: str) -> _Tables:
    if wanted := [(pid, table) for pid, table in tables if table.head.name == name]:
        return wanted
    names = ", ".join(sorted({shortened(table.head.name) for _, table in tables}))
    remedy = f"It has {names}" if names else f"Have it make one: stillframe.EventProfile({name!r})"
    raise Unsupported(f"the program has no event profile named {name}. {remedy}.")


def _read(pid: int, table: EventTable, among: _Tables) -> ProfileData:
    return table.profile({"pid": str(pid)} if any(other != pid for other, _ in among) else {})


def _sum(profiles: list[ProfileData]) -> ProfileData:
    """One that has not been used yet does not know its type."""
    profile = merge([each for each in profiles if each.totals] or profiles[:1])
    profile.facts = profile.facts._replace(parts=1)  # the processes of one run
    return profile


def _write(profile: ProfileData, outputs: list[Output], arguments: Namespace) -> bool:
    return write_all(profile, outputs, arguments.root_labels, overview(profile))
