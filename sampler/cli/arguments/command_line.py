"""Parses the command line, and refuses flags that do not go together."""

from argparse import Namespace
from collections.abc import Callable
from typing import NoReturn

from stillframe.sampler import __version__
from stillframe.sampler.cli.arguments.flags import VERBOSE
from stillframe.sampler.cli.arguments.parser import Parser
from stillframe.sampler.cli.arguments.subcommands import SUBCOMMANDS
from stillframe.sampler.formats import is_sample_list
from stillframe.sampler.record.limits import NATIVE_NEEDS_A_STOP, NO_PYTHON_SAMPLING

_DESCRIPTION = "Profile a running Python program from outside, and say for whom the time was spent."
_FROM_ENVIRONMENT = "Every flag can also come from the environment, as STILLFRAME_MAX_AGE for --max-age."


def parse(words: list[str]) -> Namespace:
    parser, parser_class = Parser(prog="stillframe", description=_DESCRIPTION), Parser
    parser.add_argument("--version", action="version", version=f"stillframe {__version__}")
    parser.add_flags([VERBOSE])
    parser.set_defaults(verbose=False)
    chosen = SUBCOMMANDS.get(next((word for word in words if not word.startswith("-")), ""))
    if chosen and chosen.reads_environment and {"-h", "--help"}.isdisjoint(words):  # a bad variable must not hide help
        from stillframe.sampler.cli.arguments.environment import EnvironmentParser

        parser_class = EnvironmentParser
    commands = parser.add_subparsers(dest="subcommand", required=True, metavar="COMMAND", parser_class=parser_class)
    for name, each in SUBCOMMANDS.items():
        command = commands.add_parser(name, help=each.summary)
        if each is chosen:  # adding the flags of the others would only cost start-up time
            command.usage = f"stillframe {name} {each.usage}" if each.usage else None
            command.description = f"{each.summary[0].upper()}{each.summary[1:]}."
            command.epilog = _FROM_ENVIRONMENT if each.reads_environment else None
            command.add_flags(each.flags)
            command.set_defaults(**each.defaults)
    arguments = parser.parse_args(words)
    if "by" in arguments:
        from stillframe.sampler.model.conditions import Conditions

        arguments.by, arguments.where = [*dict.fromkeys(filter(None, arguments.by))], Conditions(arguments.where)
    if "store" in arguments:
        _check_unattended(arguments, commands.choices[arguments.subcommand].error)
    if "holders" in arguments:
        _check_heap(arguments, commands.choices[arguments.subcommand].error)
    elif "core" in arguments:
        _check_core(arguments, commands.choices[arguments.subcommand].error)
    _check(arguments, commands.choices[arguments.subcommand].error)
    return arguments


def _check_unattended(arguments: Namespace, refuse: Callable[[str], NoReturn]) -> None:
    if (arguments.pid is None) == (arguments.match is None):
        refuse("give either --pid PID or --match REGEX")
    if not arguments.store:
        refuse("give --store DIR, the directory for the profiles")
    if getattr(arguments, "trigger_hang", False):
        if arguments.mode not in (None, "wall"):
            refuse("only wall mode sees stalls and deadlocks. Use --trigger-hang with --mode wall, or no --mode")
        arguments.mode = "wall"
    hosts = {url.netloc for protocol, url in arguments.push if protocol != "s3"}
    if len(hosts) > 1 and (arguments.push_header or arguments.push_header_file):
        refuse("the headers would go to several hosts. Put each one's credentials in its URL, or run two agents")
    if getattr(arguments, "schedule", None):
        from stillframe.sampler.agent.schedule import zone_named

        try:
            arguments.timezone = zone_named(arguments.timezone)
        except ValueError as error:
            refuse(str(error))


def _check_core(arguments: Namespace, refuse: Callable[[str], NoReturn]) -> None:
    if (arguments.pid is None) == (arguments.core is None):
        refuse("give either --pid PID or --core FILE")
    _check_core_flags(arguments, refuse)
    if arguments.core is not None and arguments.engine == "c":
        refuse("only the Python engine reads core files. Leave out --engine c")


def _check_core_flags(arguments: Namespace, refuse: Callable[[str], NoReturn]) -> None:
    if arguments.core is None:
        if arguments.sysroot is not None:
            refuse("a running process's own files are used. Give --sysroot only with --core")
    elif arguments.subprocesses:
        refuse("a core file holds one process. Give --subprocesses only with --pid")


def _check_heap(arguments: Namespace, refuse: Callable[[str], NoReturn]) -> None:
    _take_command(arguments, refuse)
    if (arguments.pid is not None) + (arguments.core is not None) + bool(arguments.command) != 1:
        refuse("give either --pid PID, --core FILE or, after --, a command to run")
    _check_core_flags(arguments, refuse)
    fixed = "interval", "depth", "table_size", "native", "labels", "label_files", "no_auto_labels"
    if not arguments.command and any(getattr(arguments, name) for name in fixed):
        refuse("how the heap is sampled and labelled is chosen at the launch. Give those flags with -- CMD")
    if arguments.holders or arguments.core is not None:
        if arguments.command:
            refuse("holders are found in a process that runs already. Start the command, and then give its --pid")
        if arguments.peak:
            refuse("only the probe sees the peak. Leave out --peak, or run `stillframe heap --peak -- CMD`")
        if arguments.json or any(map(is_sample_list, arguments.outputs or ())):
            refuse("only the probe has a list of samples. Write -o FILE.pb.gz, and give that to `report --json`")


def _take_command(arguments: Namespace, refuse: Callable[[str], NoReturn]) -> None:
    if arguments.command and arguments.command[0] != "--":
        refuse(f"unexpected {arguments.command[0]!r}. Put --pid before a PID, and -- before a command")
    del arguments.command[:1]


def _check_labels(arguments: Namespace, refuse: Callable[[str], NoReturn]) -> None:
    """Each flag has been checked by itself, but the limits are on them all."""
    from stillframe.sampler.record.options import FEATURES, label_plans

    try:
        label_plans(FEATURES, arguments.labels, arguments.label_files)
    except ValueError as error:
        refuse(str(error))


def _check(arguments: Namespace, refuse: Callable[[str], NoReturn]) -> None:
    if "labels" in arguments and (arguments.labels or arguments.label_files):
        _check_labels(arguments, refuse)
    if "mode" in arguments and arguments.tasks and arguments.mode not in (None, "wall"):
        refuse("a suspended task uses no CPU and holds no GIL. Use --tasks with --mode wall")
    only_running = "mode" in arguments and not (arguments.mode == "wall" or arguments.tasks)
    if only_running and arguments.native and arguments.nonblocking:
        refuse(NATIVE_NEEDS_A_STOP)
    if "mode" in arguments and arguments.engine == "python":
        refuse(NO_PYTHON_SAMPLING)
    if "since" in arguments and None not in (arguments.since, arguments.until) and arguments.since >= arguments.until:
        refuse("--since is not before --until. Give the earlier time to --since, as in --since 2h --until 1h")
    if getattr(arguments, "source", False):
        if arguments.subcommand != "record":
            refuse("no file is opened because a profile names it. Give --source to `record`, with -o FILE.html")
        if not any(each.lower().endswith(".html") for each in arguments.outputs):
            refuse("only a page holds source. Add -o FILE.html")
    if getattr(arguments, "requests", False):
        if arguments.lines or arguments.sort or arguments.type not in (None, "wall"):
            refuse("--requests splits wall time, and lists no functions. Leave out --lines, --sort and --type")
        if arguments.app or arguments.focus:
            refuse("--requests lists no functions. Run `report` again without it, with --where trace_id=ID")
        if arguments.outputs:
            refuse("--requests writes no file. Run `report` again without it, with -o and --where trace_id=ID")
    if "command" in arguments and "holders" not in arguments:
        _take_command(arguments, refuse)
        if (arguments.pid is None) == (not arguments.command):
            refuse("give either --pid PID or, after --, a command to run")
    is_applications = "every" in arguments and arguments.event.kind == "app"
    if is_applications and (arguments.every > 1 or arguments.labels or arguments.label_files):
        refuse("the application samples and labels its own events. Use its set_sample_rate and profile_labels")
