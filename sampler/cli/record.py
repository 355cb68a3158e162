"""`stillframe record`"""

import os
import signal
import sys
import time
from argparse import Namespace

from sampler.cli import console
from sampler.cli.reading import sampling_options, warn_of_unused_labels
from sampler.cli.signals import HeldSignals
from sampler.cli.summary import summarize
from sampler.cli.writing import default_name, write_all
from sampler.options import DEFAULT_BUFFER
from sampler.output import Output
from sampler.profiler import Command, Profiler, Recording
from sampler.session import LaunchError

_ENDING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_PASSED_ON = {signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH, signal.SIGALRM}
_FROM_TERMINAL = 0x80  # SI_KERNEL


def run(arguments: Namespace) -> int:
    outputs = [*map(Output, arguments.outputs or [default_name()])]
    signals = HeldSignals(_ENDING | _PASSED_ON if arguments.command else _ENDING)
    profiler = Profiler(
        arguments.pid,
        command=arguments.command,
        duration=arguments.duration,
        buffer=DEFAULT_BUFFER if any(each.format.has_timeline for each in outputs) else 0,
        **sampling_options(arguments),
    )
    try:
        recording = profiler.start_recording(keep_totals=True)
    except LaunchError as error:
        console.error(str(error))
        return error.status
    with profiler:
        signals.serve(lambda info: _handle(info, profiler))
        while not profiler.wait(1 if sys.stderr.isatty() and not arguments.command else None):
            _show_progress(profiler, recording, arguments)
        found_python = profiler.statistics.attachments > 0
        written = _write(profiler, recording, outputs, arguments) if found_python else _found_nothing()
        if profiler.command:
            status = _outlast(profiler, profiler.command)
            return 1 if status == 0 and found_python and not written else status
        return 0 if written else 1


def _handle(info: signal.struct_siginfo, profiler: Profiler) -> None:
    # The terminal has sent its signal to the command too; a hang-up only to a session's leader.
    missed = info.si_code != _FROM_TERMINAL or (info.si_signo == signal.SIGHUP and os.getsid(0) == os.getpid())
    if profiler.command and missed:
        profiler.command.send_signal(info.si_signo)
    if info.si_signo in _ENDING:
        profiler.pause()


def _outlast(profiler: Profiler, command: Command) -> int:
    if command.wait(0) is None and not profiler.is_active and not profiler.error:
        console.say("The command runs on; stillframe exits when it does.")
    status = command.wait()
    return 1 if status is None else status if status >= 0 else 128 - status


def _found_nothing() -> bool:
    console.error(
        "no Python process was found that could be sampled, so no profile was written. "
        "Give a command or a PID that runs CPython, or starts it, for more than a few milliseconds."
    )
    return False


def _write(profiler: Profiler, recording: Recording, outputs: list[Output], arguments: Namespace) -> bool:
    """Returns whether all went well."""
    data = recording.cut()._data
    written = write_all(data, outputs, arguments.root_labels, summarize(data))
    warn_of_unused_labels(arguments, data.label_keys())
    if written and not arguments.outputs and not arguments.command:
        print(outputs[0].path)
    if profiler.error:
        console.error(str(profiler.error))
    return written and not profiler.error


def _show_progress(profiler: Profiler, recording: Recording, arguments: Namespace) -> None:
    of = f" of {arguments.duration:g}" if arguments.duration else ""
    elapsed, counts = (time.monotonic_ns() - recording.start_time) / 1e9, profiler.statistics
    console.progress(
        f"Recording process {arguments.pid}: {elapsed:.0f}{of} s, "
        f"{counts.taken} samples, {counts.dropped} dropped. Ctrl-C ends and keeps it."
    )
