"""`stillframe record`"""

import os
import signal
import time
from argparse import Namespace

from attach.automatic import REQUEST_LABELS, TASK_LABELS, plans_for
from attach.wire import Mode
from sampler.cli import console
from sampler.cli.signals import HeldSignals
from sampler.cli.summary import summarize
from sampler.errors import OutputError
from sampler.output import Output
from sampler.session import LaunchError, Options, Session

_STEP = 1.0
_ENDING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_PASSED_ON = {signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH, signal.SIGALRM}
_FROM_TERMINAL = 0x80  # SI_KERNEL


def run(arguments: Namespace) -> int:
    output = Output(arguments.output or _default_name())
    options = Options(
        Mode[arguments.mode.upper()],
        arguments.rate,
        arguments.duration,
        plans_for(
            arguments.plans,
            (REQUEST_LABELS if arguments.automatic else set()) | (TASK_LABELS if arguments.tasks else set()),
        ),
        arguments.nonblocking,
        arguments.max_hold,
        arguments.subprocesses,
        arguments.engine,
        arguments.tasks,
    )
    wanted = _ENDING | _PASSED_ON if arguments.command else set(_ENDING)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # under nohup
        wanted.remove(signal.SIGHUP)
    signals = HeldSignals(wanted)

    inform = console.say if arguments.verbose else lambda _: None
    try:
        with Session(arguments.command or arguments.pid, options, console.warn, inform) as session:
            if arguments.command:
                return _record_command(session, signals, output, arguments)
            while not session.is_finished:
                _show_progress(session, arguments)
                session.step(_STEP, signals.descriptor)
                if any(signals.take()):
                    session.finish()
            return 0 if _write(session, output, arguments) else 1
    except LaunchError as error:
        console.error(str(error))
        return error.status


def _record_command(session: Session, signals: HeldSignals, output: Output, arguments: Namespace) -> int:
    def step() -> None:
        session.step(_STEP, signals.descriptor)
        for info in signals.take():
            # The terminal has sent its signal to the command too; a hang-up only to a session's leader.
            if info.si_code != _FROM_TERMINAL or (info.si_signo == signal.SIGHUP and os.getsid(0) == os.getpid()):
                session.signal_command(info.si_signo)
            if info.si_signo in _ENDING:
                session.finish()

    while not session.is_finished:
        step()
    written = _write(session, output, arguments)
    if session.command_is_running and session.elapsed >= (arguments.duration or float("inf")):
        console.say("The command runs on; stillframe exits when it does.")
    while session.command_is_running:
        step()
    status = session.command_status
    if status is None or (status == 0 and not written and session.found_python):
        return 1
    return status if status >= 0 else 128 - status


def _write(session: Session, output: Output, arguments: Namespace) -> bool:
    """Returns whether all went well."""
    if not session.found_python:
        console.error(
            "no Python process was found that could be sampled, so no profile was written. "
            "Give a command or a PID that runs CPython, or starts it, for more than a few milliseconds."
        )
        return False
    profile = session.profile()
    try:
        output.write(profile)
    except OutputError as error:
        console.say(summarize(profile))
        console.error(str(error))
        return False
    console.say(f"{summarize(profile)}\nWrote {output.path}")
    keys = {profile.strings[key] for labels in profile.label_sets for key, _ in labels}
    console.warn_of_unused_labels({plan.key for plan in arguments.plans}, keys)
    if not arguments.output and not arguments.command:
        print(output.path)
    if session.failure:
        console.error(str(session.failure))
    return not session.failure


def _default_name() -> str:
    """With our own PID in it, so that two recordings that start together keep apart."""
    return time.strftime(f"stillframe-%Y%m%d-%H%M%S-{os.getpid()}.pb.gz")


def _show_progress(session: Session, arguments: Namespace) -> None:
    of = f" of {arguments.duration:g}" if arguments.duration else ""
    console.progress(
        f"Recording process {arguments.pid}: {session.elapsed:.0f}{of} s, "
        f"{session.tally.taken} samples, {session.tally.dropped} dropped. Ctrl-C ends and keeps it."
    )
