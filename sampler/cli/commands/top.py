"""`stillframe top`: shows a process's hottest functions live."""

import os
import signal
import sys
from argparse import Namespace
from collections import deque
from typing import Any

from stillframe.sampler.api.profiler import Profiler
from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.display.top import View, print_plain, show_live
from stillframe.sampler.cli.steps.sampling import sampling_options
from stillframe.sampler.record.command import ENDING_SIGNALS


def run(arguments: Namespace) -> int:
    endings: list[int] = []
    for number in ENDING_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: endings.append(number))
    is_live = sys.stdout.isatty() and os.environ.get("TERM", "").lower() not in ("dumb", "unknown")
    warnings: deque[str] = deque(maxlen=20)
    listeners: dict[str, Any] = {"on_warning": warnings.append, "on_progress": lambda _: None} if is_live else {}
    profiler = Profiler(arguments.pid, buffer=0, duration=arguments.duration, **sampling_options(arguments) | listeners)
    view = View(profiler, arguments)
    with profiler:
        if is_live:
            show_live(view, arguments.interval, endings, warnings)
        else:
            print_plain(view, arguments.interval, endings)
        for warning in warnings:
            console.warn(warning)
        if profiler.error:
            raise profiler.error
        if not profiler.is_active and not arguments.duration:
            console.say(f"Process {profiler.pid} has exited.")
    return 0
