"""The command line's grammar."""

import re
from argparse import ArgumentParser, HelpFormatter, Namespace
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from stillframe.attach.cpython.limits import MAX_LABELS
from stillframe.sampler import __version__
from stillframe.sampler.cli.arguments import flags
from stillframe.sampler.cli.arguments.subcommands import COMMANDS
from stillframe.sampler.cli.display import console


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # No abbreviated flags: each would be a promise that a later flag could break.
        # A fixed width spares every run the import of shutil.
        super().__init__(allow_abbrev=False, formatter_class=partial(HelpFormatter, width=100), **options)

    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments"):  # a mistyped flag's value may be a secret
            message = re.sub(r"(?<=://)\S*@|(?<=: )(?i:bearer|basic) \S+", "[secret]", message)
        console.error(f"{message.rstrip('.')}.\nSee `{self.prog} --help`.")
        raise SystemExit(2)


def parse(words: list[str]) -> Namespace:
    parser = _Parser(
        prog="stillframe",
        description="Profile a running Python program from outside, and say for whom the time was spent.",
    )
    parser.add_argument("--version", action="version", version=f"stillframe {__version__}")
    flags.add_verbose(parser, "verbose")
    commands = parser.add_subparsers(dest="subcommand", required=True, metavar="COMMAND")
    for name, (text, add_flags) in COMMANDS.items():
        command = commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")
        if name in words:  # the others' would only cost time
            add_flags(command)
    arguments = parser.parse_args(words)
    if "store" in arguments:
        arguments = _with_environment(parser, commands.choices[arguments.subcommand], words, arguments.subcommand)
        _check_unattended(arguments, commands.choices[arguments.subcommand].error)
    arguments.verbose |= getattr(arguments, "verbose_too", False)
    _check(arguments, commands.choices[arguments.subcommand].error)
    return arguments


def _with_environment(parser: ArgumentParser, command: ArgumentParser, words: list[str], name: str) -> Namespace:
    from stillframe.sampler.cli.arguments.environment import misspellings, words_for

    for text in misspellings(command):
        console.warn(text)
    at = words.index(name) + 1
    return parser.parse_args([*words[:at], *words_for(command, words[at:]), *words[at:]])


def _check_unattended(arguments: Namespace, refuse: Callable[[str], NoReturn]) -> None:
    if (arguments.pid is None) == (arguments.match is None):
        refuse("give either --pid PID or --match REGEX")
    if not arguments.store:
        refuse("give --store DIR, the directory for the profiles")
    hosts = {url.netloc for protocol, url in arguments.push if protocol != "s3"}
    if len(hosts) > 1 and (arguments.push_header or arguments.push_header_file):
        refuse("the headers would go to several hosts. Put each one's credentials in its URL, or run two agents")
    if getattr(arguments, "schedule", None):
        from stillframe.sampler.agent.schedule import zone_named

        try:
            arguments.timezone = zone_named(arguments.timezone)
        except ValueError as error:
            refuse(str(error))


def _check(arguments: Namespace, refuse: Callable[[str], NoReturn]) -> None:
    if len(dict(getattr(arguments, "labels", ()))) > MAX_LABELS:
        refuse(f"too many labels. Give at most {MAX_LABELS}")
    if "mode" in arguments and arguments.tasks and arguments.mode not in (None, "wall"):
        refuse("a suspended task uses no CPU and holds no GIL. Use --tasks with --mode wall")
    if "mode" in arguments and arguments.engine == "python":
        from stillframe.sampler.record.options import NO_PYTHON_SAMPLING

        refuse(NO_PYTHON_SAMPLING)
    if "since" in arguments and None not in (arguments.since, arguments.until) and arguments.since >= arguments.until:
        refuse("--since is not before --until. Give the earlier time to --since, as in --since 2h --until 1h")
    if "command" in arguments:
        if arguments.command and arguments.command[0] != "--":
            refuse(f"unexpected {arguments.command[0]!r}. Put --pid before a PID, and -- before a command")
        del arguments.command[:1]
        if (arguments.pid is None) == (not arguments.command):
            refuse("give either --pid PID or, after --, a command to run")
    if "depth" in arguments and arguments.pid:
        fixed = arguments.interval, arguments.depth, arguments.table_size, arguments.labels, not arguments.automatic
        if any(fixed):
            refuse("how the heap is sampled and labelled is chosen at the launch. Give those flags with -- CMD")
    if "every" in arguments and arguments.event.kind == "app" and (arguments.every > 1 or arguments.labels):
        refuse("the application samples and labels its own events. Use its set_sample_rate and profile_labels")
