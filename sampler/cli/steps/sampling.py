"""Turns the flags that say how a target is read into the library's keyword arguments."""

from argparse import Namespace
from functools import cache
from typing import Any

from stillframe.attach.labels.planning import ON_REQUEST
from stillframe.attach.process.diagnosis import UNREAD_SLEEPERS
from stillframe.sampler.cli.display import console

_warn_once = cache(console.warn)


def _warn(text: str) -> None:
    """One command can take many dumps and recordings, and each would repeat what we lack to read sleeping threads."""
    (_warn_once if text.startswith(UNREAD_SLEEPERS) else console.warn)(text)


def reading_options(arguments: Namespace) -> dict[str, Any]:
    """Returns the keyword arguments that a profiler and a dump share."""
    wanted = {"auto_labels": not arguments.no_auto_labels, "tasks": arguments.tasks, "native": arguments.native}
    return {
        "features": ["labels", *(feature for feature, is_wanted in wanted.items() if is_wanted)],
        "labels": arguments.labels,
        "label_files": arguments.label_files,
        "nonblocking": arguments.nonblocking,
        "engine": arguments.engine,
        "on_warning": _warn,
        "on_progress": console.say if arguments.verbose else lambda _: None,
    }


def sampling_options(arguments: Namespace) -> dict[str, Any]:
    names = "rate", "mode", "subprocesses", "max_hold"
    return reading_options(arguments) | {name: getattr(arguments, name) for name in names}


def warn_of_unused_labels(arguments: Namespace, found: set[str]) -> None:
    of_files = {rule.label for source in arguments.label_files for rule in source.rules} - {"", *ON_REQUEST}
    is_one_process = arguments.subcommand == "dump" and arguments.pid and not arguments.subprocesses
    workers = "A server's workers need --subprocesses. " if is_one_process else ""
    for flag, keys in ("--label", {key for key, _ in arguments.labels}), ("--labels", of_files):
        if unused := ", ".join(sorted(keys - found)):
            console.warn(f"{flag} found no value for {unused}. {workers}`stillframe doctor --pid PID` suggests paths.")
