"""The command line's grammar."""

from argparse import REMAINDER, ArgumentParser, HelpFormatter, Namespace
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

    def command(name: str, text: str) -> ArgumentParser:
        return commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")

    record = command("record", "sample a process or a command, and write a profile")
    _add_record(record)
    dump = command("dump", "print every thread's stack and labels once")
    _add_pid(dump, required=True)
    dump.add_argument("--json", action="store_true", help="print JSON")
    dump.add_argument("--locals", action="store_true", help="show arguments and local variables, which may be secrets")
    _add_reading(dump)
    _add_pid(command("doctor", "check whether attaching can work here, and say how to fix it"), required=False)

    arguments = parser.parse_args(words)
    arguments.verbose |= getattr(arguments, "verbose_too", False)
    if len(dict(getattr(arguments, "labels", ()))) > MAX_LABELS:
        parser.error(f"too many labels. Give at most {MAX_LABELS}")
    if arguments.subcommand == "record":
        if arguments.command and arguments.command[0] != "--":
            record.error(f"unexpected {arguments.command[0]!r}. Put --pid before a PID, and -- before a command")
        del arguments.command[:1]
        if arguments.tasks and arguments.mode not in (None, "wall"):
            record.error("a suspended task uses no CPU and holds no GIL. Use --tasks with --mode wall")
        arguments.mode = arguments.mode or ("wall" if arguments.tasks else "cpu")
        if (arguments.pid is None) == (not arguments.command):
            record.error("give either --pid PID or, after --, a command to run")
    return arguments


def _add_verbose(parser: ArgumentParser, dest: str) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", dest=dest, help="name the engine and each process")


def _add_pid(parser: ArgumentParser, required: bool) -> None:
    parser.add_argument("-p", "--pid", type=values.pid, required=required, help="the running process")


def _add_record(parser: ArgumentParser) -> None:
    parser.usage = "stillframe record [options] (--pid PID | -- CMD...)"
    add = parser.add_argument
    _add_pid(parser, required=False)
    add("command", nargs=REMAINDER, metavar="-- CMD...", help="a command to start and sample")
    add(
        "-o",
        "--output",
        type=values.output,
        metavar="FILE",
        help=f"a {EXTENSIONS} file (default: stillframe-TIME.pb.gz)",
    )
    add(
        "--root-label",
        action="append",
        default=[],
        dest="root_labels",
        metavar="KEY",
        help="also write this label as a root frame, for formats and viewers that have no labels; repeatable",
    )
    add(
        "-d",
        "--duration",
        type=values.duration,
        metavar="T",
        help="such as 30, 30s or 5m (default: until Ctrl-C or the target's exit)",
    )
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
    add(
        "--engine",
        type=values.word,
        choices=("c", "python"),
        help="the sampling engine (default: c, if built)",
    )
    _add_verbose(parser, "verbose_too")
