"""`stillframe snapshot`"""

import random
import threading
import time
from argparse import Namespace
from contextlib import suppress
from functools import partial

from stillframe.attach.errors import AttachError
from stillframe.sampler.agent import snapshot
from stillframe.sampler.agent.daemon import ENDING
from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.steps.signals import HeldSignals
from stillframe.sampler.cli.steps.unattended import archive_for, dump_of, kind_of, profiler_for
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.model.times import utc_text
from stillframe.sampler.sinks.archive import Archive

_PUSH_PATIENCE, _LAST_PUSH = 20.0, 5.0
_TURN_PATIENCE = 60.0
_CLOCK_CHECK = 10.0  # the wall clock can be set, and the machine suspended


def run(arguments: Namespace) -> int:
    ending = threading.Event()
    HeldSignals(ENDING).serve(lambda _: ending.set())
    archive = archive_for(arguments, _print)
    if not arguments.schedule:
        is_whole = not ending.wait(random.uniform(0, arguments.jitter)) and _once(arguments, archive, ending)
        has_arrived = archive.drain(_LAST_PUSH if ending.is_set() else _PUSH_PATIENCE)
        return int(not (is_whole and has_arrived) or any(each.counts["given_up"] for each in archive.spools))

    from stillframe.sampler.agent.schedule import next_run

    is_whole, due = True, time.time()
    while not ending.is_set():
        due = next_run(arguments.schedule, arguments.timezone, due)
        if due < time.time():
            console.warn(f"the run of {utc_text(due)} is passed over, as the one before it had not ended")
            due = next_run(arguments.schedule, arguments.timezone, time.time())
        begin = due + random.uniform(0, arguments.jitter)
        console.say(f"The next snapshot is at {utc_text(begin)}.")
        while (left := begin - time.time()) > 0 and not ending.wait(min(left, _CLOCK_CHECK)):
            pass
        if not ending.is_set() and ((went_well := _once(arguments, archive, ending)) or not ending.is_set()):
            is_whole = went_well
    archive.drain(_LAST_PUSH)
    return int(not is_whole)


def _print(path: str) -> None:
    with suppress(OSError):
        print(path, flush=True)


def _once(arguments: Namespace, archive: Archive, ending: threading.Event) -> bool:
    subject = f"--match {arguments.match.pattern!r}" if arguments.match else f"process {arguments.pid}"
    problems: list[str] = []
    try:
        with snapshot.turn(archive.store, subject, arguments.duration + _TURN_PATIENCE, ending.wait):
            profiler, dump = profiler_for(arguments, buffer=0), partial(dump_of, arguments)
            problems += snapshot.take(profiler, dump, archive, kind_of(arguments), arguments.duration, ending.wait)
    except (AttachError, ProfileError) as error:
        problems.append(str(error))
    for problem in problems:
        console.error(problem)
    return not problems and not archive.problem
