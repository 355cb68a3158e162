"""`stillframe record`: samples a process or a command, and writes a profile."""

import signal
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from stillframe.sampler.api.profiler import Profiler
from stillframe.sampler.api.recording import Recording
from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.display.summary import summarize
from stillframe.sampler.cli.steps.launching import Relay, exit_status_of
from stillframe.sampler.cli.steps.outputs import default_name, write_all
from stillframe.sampler.cli.steps.sampling import sampling_options, warn_of_unused_labels
from stillframe.sampler.cli.steps.signals import ENDING, PASSED_ON, BlockedSignals
from stillframe.sampler.formats.output import Output
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.record.options import DEFAULT_BUFFER

if TYPE_CHECKING:
    from stillframe.sampler.record.source import Processes

_NO_PYTHON = (
    "no Python process was found that could be sampled, so no profile was written. "
    "Give a command or a PID that runs CPython, or starts it, for more than a few milliseconds."
)


def run(arguments: Namespace, summarize: Callable[[ProfileData], str] = summarize, **more: Any) -> int:
    """`stillframe events` calls this too, with its own summary and `more` arguments for the profiler."""
    outputs = [*map(Output, arguments.outputs or [default_name()])]
    signals = BlockedSignals(PASSED_ON if arguments.command else ENDING)
    if wants_source := getattr(arguments, "source", False):
        from stillframe.sampler.record.source import Processes

        processes = Processes()
        more["process_labels"] = processes.add
    profiler = Profiler(
        arguments.pid,
        command=arguments.command,
        duration=arguments.duration,
        buffer=DEFAULT_BUFFER if any(each.format.has_timeline for each in outputs) else 0,
        **sampling_options(arguments),
        **more,
    )
    recording = profiler.start_recording(keep_totals=True)
    with profiler:
        relay = Relay(profiler.command, profiler.pid or 0) if profiler.command else None
        signals.serve(lambda info: _handle(info, profiler, relay))
        while not profiler.wait(1 if sys.stderr.isatty() and not arguments.command else None):
            _show_progress(profiler, recording, arguments)
        found_python = profiler.statistics.attachments > 0
        data = recording.cut()._data
        if relay and not relay.has_ended_by_itself:
            data.facts = data.facts._replace(whole_runs=0)
        if found_python:
            if wants_source:
                _add_source(data, processes, profiler)
            succeeded = write_all(data, outputs, arguments, summarize(data)) and not profiler.error
            warn_of_unused_labels(arguments, data.label_keys())
            if profiler.error:
                console.error(str(profiler.error))
        else:
            console.error(_NO_PYTHON)
            succeeded = bool(profiler.command)  # a command's own status is passed on
        if profiler.command and profiler.command.wait(0) is None and not profiler.is_active and not profiler.error:
            console.say("The command runs on; stillframe exits when it does.")
        return (exit_status_of(profiler.command) if profiler.command else 0) or int(not succeeded)


def _add_source(profile: ProfileData, processes: "Processes", profiler: Profiler) -> None:
    from stillframe.sampler.record.source import add_source

    left_out = add_source(profile, processes, profiler.statistics.attachments)
    causes = "".join(f"\n  {count:,} left out, as {cause}" for cause, count in left_out.most_common())
    console.say(f"Functions whose source is in the page: {len(profile.sources):,}{causes}")


def _handle(info: signal.struct_siginfo, profiler: Profiler, relay: Relay | None) -> None:
    if relay:
        relay(info)
    if info.si_signo in ENDING:
        profiler.pause()


def _show_progress(profiler: Profiler, recording: Recording, arguments: Namespace) -> None:
    of = f" of {arguments.duration:g}" if arguments.duration else ""
    elapsed, counts = (time.monotonic_ns() - recording.start_time) / 1e9, profiler.statistics
    console.progress(
        f"Recording process {arguments.pid}: {elapsed:.0f}{of} s, "
        f"{counts.taken} samples, {counts.dropped} dropped. Ctrl-C stops and saves it."
    )
