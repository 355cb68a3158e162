"""The command line's grammar."""

from argparse import REMAINDER, ArgumentParser, HelpFormatter, Namespace
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from attach.limits import MAX_LABELS
from sampler import __version__
from sampler.cli import console, values
from sampler.formats import EXTENSIONS


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # No abbreviated flags: each would be a promise that a later flag could break.
        # A fixed width spares every run the import of shutil.
        super().__init__(allow_abbrev=False, formatter_class=partial(HelpFormatter, width=100), **options)

    def error(self, message: str) -> NoReturn:
        console.error(f"{message.rstrip('.')}.\nSee `{self.prog} --help`.")
        raise SystemExit(2)


def parse(words: list[str]) -> Namespace:
    parser = _Parser(
        prog="stillframe",
        description="Profile a running Python program from outside, and say for whom the time was spent.",
    )
    parser.add_argument("--version", action="version", version=f"stillframe {__version__}")
    _add_verbose(parser, "verbose")
    commands = parser.add_subparsers(dest="subcommand", required=True, metavar="COMMAND")
    for name, (text, add_flags) in _COMMANDS.items():
        command = commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")
        if name in words:  # the others' would only cost time
            add_flags(command)
    arguments = parser.parse_args(words)
    arguments.verbose |= getattr(arguments, "verbose_too", False)
    _check(arguments, commands.choices[arguments.subcommand].error)
    return arguments


def _check(arguments: Namespace, refuse: Callable[[str], NoReturn]) -> None:
    if len(dict(getattr(arguments, "labels", ()))) > MAX_LABELS:
        refuse(f"too many labels. Give at most {MAX_LABELS}")
    if "mode" in arguments and arguments.tasks and arguments.mode not in (None, "wall"):
        refuse("a suspended task uses no CPU and holds no GIL. Use --tasks with --mode wall")
    if "command" in arguments:
        if arguments.command and arguments.command[0] != "--":
            refuse(f"unexpected {arguments.command[0]!r}. Put --pid before a PID, and -- before a command")
        del arguments.command[:1]
        if (arguments.pid is None) == (not arguments.command):
            refuse("give either --pid PID or, after --, a command to run")


def _record(parser: ArgumentParser) -> None:
    parser.usage = "stillframe record [options] (--pid PID | -- CMD...)"
    _add_pid(parser, required=False)
    parser.add_argument("command", nargs=REMAINDER, metavar="-- CMD...", help="a command to start and sample")
    _add_output(parser, f"a {EXTENSIONS} file (default: stillframe-TIME.pb.gz)")
    _add_duration(parser, "until Ctrl-C or the target's exit")
    _add_sampling(parser)


def _dump(parser: ArgumentParser) -> None:
    _add_pid(parser, required=True)
    _add_json(parser)
    parser.add_argument("--locals", action="store_true", help="show arguments and variables, which may be secrets")
    _add_reading(parser)


def _top(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_pid(parser, required=True)
    _add_grouping(parser)
    _add_sort(parser)
    add("--interval", type=values.interval, default=1.0, metavar="T", help="between updates (default: 1s)")
    add("--window", type=values.duration, default=10.0, metavar="T", help="the time that is shown (default: 10s)")
    _add_duration(parser, "until q, Ctrl-C or the target's exit")
    _add_sampling(parser)


def _report(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="pprof or folded text; several are merged")
    _add_viewing(parser)
    _add_sort(parser)
    parser.add_argument("--lines", action="store_true", help="give each line of a function its own row")
    _add_output(parser, f"also write it as a {EXTENSIONS} file")


def _diff(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("before", metavar="BEFORE", help="pprof or folded text")
    add("after", metavar="AFTER")
    _add_viewing(parser)
    add(
        "--threshold",
        type=values.percentage,
        metavar="PERCENT",
        help="exit with 1 if the total, a group or a function grew, beyond noise, by more than this share of its group",
    )
    add("-o", "--output", type=values.page, metavar="FILE", help="also write a red and blue flame graph, as .html")


def _doctor(parser: ArgumentParser) -> None:
    _add_pid(parser, required=False)


_COMMANDS = {
    "record": ("sample a process or a command, and write a profile", _record),
    "dump": ("print every thread's stack and labels once", _dump),
    "top": ("watch a process's hottest functions live", _top),
    "report": ("print the time per function in profiles, or convert them", _report),
    "diff": ("show what grew and what shrank between two profiles", _diff),
    "doctor": ("check whether attaching can work here, and say how to fix it", _doctor),
}


def _add_verbose(parser: ArgumentParser, dest: str) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", dest=dest, help="name the engine and each process")


def _add_pid(parser: ArgumentParser, required: bool) -> None:
    parser.add_argument("-p", "--pid", type=values.pid, required=required, help="the running process")


def _add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _add_duration(parser: ArgumentParser, default: str) -> None:
    text = f"such as 30, 30s or 5m (default: {default})"
    parser.add_argument("-d", "--duration", type=values.duration, metavar="T", help=text)


def _add_output(parser: ArgumentParser, text: str) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=values.output,
        action="append",
        default=[],
        dest="outputs",
        metavar="FILE",
        help=f"{text}; repeatable",
    )
    parser.add_argument(
        "--root-label",
        type=str.strip,
        action="append",
        default=[],
        dest="root_labels",
        metavar="KEY",
        help="also write this label as a root frame, for formats and viewers that have no labels; repeatable",
    )


def _add_grouping(parser: ArgumentParser) -> None:
    parser.add_argument("--by", type=str.strip, metavar="LABEL", help="group by this label, such as endpoint")


def _add_sort(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--sort", type=values.word, choices=("self", "total"), help="the time to rank by (default: self)"
    )


def _add_viewing(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_grouping(parser)
    add(
        "--where",
        type=values.condition,
        action="append",
        default=[],
        metavar="K=V",
        help="only samples with this label; repeat it for other keys (all must hold) or other values (any may)",
    )
    add(
        "--type",
        type=values.word,
        metavar="NAME",
        help="the value to show, such as samples (default: the file's main one)",
    )
    add("--limit", type=values.count, metavar="N", help="functions to print for each group; 0 prints everything")
    _add_json(parser)


def _add_sampling(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-r", "--rate", type=values.rate, default=100.0, metavar="HZ", help="samples a second (default: 100)")
    add(
        "--mode",
        type=values.word,
        choices=("cpu", "wall", "gil"),
        help="sample threads that use a CPU (default), all threads (default with --tasks), or the GIL's holder",
    )
    add("--subprocesses", action="store_true", help="follow descendants too, labelled with their pid")
    add(
        "--max-hold",
        type=values.duration,
        default=0.01,
        metavar="T",
        help="give up stopping threads if stops keep lasting longer than this (default: 10ms)",
    )
    _add_reading(parser)


def _add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--label",
        type=values.label,
        action="append",
        default=[],
        dest="labels",
        metavar="KEY=VAR[.path]",
        help="take a label from the ContextVar named VAR, through attributes, keys and indexes; repeatable",
    )
    add(
        "--no-auto-labels",
        action="store_false",
        dest="automatic",
        help="take no endpoint, trace or task from frameworks: only --label and profile_labels",
    )
    add("--tasks", action="store_true", help="include suspended asyncio tasks and parked greenlets")
    add("--nonblocking", action="store_true", help="never stop a thread, at some cost in accuracy")
    add("--engine", type=values.word, choices=("c", "python"), help="the sampling engine (default: c, if built)")
    _add_verbose(parser, "verbose_too")
