"""`stillframe snapshot`: stores a profile and dumps, once or on a schedule."""

import random
import threading
import time
from argparse import Namespace
from contextlib import suppress
from functools import partial

from stillframe.attach.errors import AttachError
from stillframe.sampler.agent import snapshot
from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.steps.signals import ENDING, BlockedSignals
from stillframe.sampler.cli.steps.unattended import archive_for, dump_of, mode_of, profiler_for
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.model.times import utc_text
from stillframe.sampler.sinks.archive import Archive

_PUSH_TIMEOUT = 20.0
_LOCK_TIMEOUT = 60.0  # how long to wait for an earlier snapshot, beyond its duration
_CLOCK_CHECK = 10.0  # seconds between looks at the wall clock, which jumps when it is set or the machine is suspended


def run(arguments: Namespace) -> int:
    ending = threading.Event()
    BlockedSignals(ENDING).serve(lambda _: ending.set())
    archive = archive_for(arguments, _print)
    if not arguments.schedule:
        succeeded = not ending.wait(random.uniform(0, arguments.jitter)) and _once(arguments, archive, ending)
        has_arrived = archive.drain() if ending.is_set() else archive.drain(_PUSH_TIMEOUT)
        return int(not (succeeded and has_arrived) or any(each.counts["given_up"] for each in archive.spools))

    from stillframe.sampler.agent.schedule import next_run

    succeeded, due = True, time.time()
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
            succeeded = went_well  # a run that fails because a signal cut it short does not count
    archive.drain()
    return int(not succeeded)


def _print(path: str) -> None:
    with suppress(OSError):
        print(path, flush=True)


def _once(arguments: Namespace, archive: Archive, ending: threading.Event) -> bool:
    subject = f"--match {arguments.match.pattern!r}" if arguments.match else f"process {arguments.pid}"
    problems: list[str] = []
    try:
        with snapshot.lock(archive.store, subject, arguments.duration + _LOCK_TIMEOUT, ending.wait):
            profiler, dump = profiler_for(arguments, buffer=0), partial(dump_of, arguments)
            problems += snapshot.take(profiler, dump, archive, mode_of(arguments), arguments.duration, ending.wait)
    except (AttachError, ProfileError) as error:
        problems.append(str(error))
    for problem in problems:
        console.error(problem)
    return not problems and not archive.problem
