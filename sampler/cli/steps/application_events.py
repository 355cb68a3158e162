"""Reads an application's own events, for `stillframe events --event app:NAME`."""

import threading
import time
from argparse import Namespace
from contextlib import suppress

from stillframe.attach.errors import AttachError, TargetGone, TornRead, Unsupported
from stillframe.attach.process.family import descendants
from stillframe.attach.process.procfs import Process
from stillframe.attach.target.attaching import attach_to, open_process
from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.steps.signals import BlockedSignals
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.merging import merge
from stillframe.sampler.model.text import shortened
from stillframe.sampler.record.session import LEFT_OUT
from stillframe.sampler.sources.application.reader import EventTable, tables_in

_POLL = 0.5
Tables = list[tuple[int, EventTable]]  # each with the PID of its process


def read_tables(tables: Tables, name: str) -> ProfileData:
    wanted = _named(tables, name)
    return _sum([_read(pid, table, wanted) for pid, table in wanted])


def read_running(arguments: Namespace, signals: BlockedSignals) -> ProfileData:
    """Returns all events so far, or those of the next --duration. It polls, as the process may exit meanwhile."""
    process = open_process(arguments.pid)
    if not arguments.subprocesses:
        attach_to(process, nonblocking=True)  # only for its clear error if the process cannot be read
    found = [(process.pid, each) for each in tables_in(process).values()]
    below: Tables = []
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


def _named(tables: Tables, name: str) -> Tables:
    if wanted := [(pid, table) for pid, table in tables if table.head.name == name]:
        return wanted
    names = ", ".join(sorted({shortened(table.head.name) for _, table in tables}))
    remedy = f"It has {names}" if names else f"Have it make one: stillframe.EventProfile({name!r})"
    raise Unsupported(f"the program has no event profile named {name}. {remedy}.")


def _read(pid: int, table: EventTable, among: Tables) -> ProfileData:
    return table.profile({"pid": str(pid)} if any(other != pid for other, _ in among) else {})


def _sum(profiles: list[ProfileData]) -> ProfileData:
    """Leaves out empty profiles, as a table that has not been used yet does not know its value type."""
    profile = merge([each for each in profiles if each.totals] or profiles[:1])
    profile.facts = profile.facts._replace(parts=1)  # these are processes of one run, not several runs
    return profile
