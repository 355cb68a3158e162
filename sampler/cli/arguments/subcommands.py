"""The commands, and the flags of each."""

from argparse import REMAINDER, ArgumentParser

from stillframe.sampler.cli.arguments import flags, values
from stillframe.sampler.formats import EXTENSIONS


def _record(parser: ArgumentParser) -> None:
    parser.usage = "stillframe record [options] (--pid PID | -- CMD...)"
    flags.add_pid(parser, required=False)
    parser.add_argument("command", nargs=REMAINDER, metavar="-- CMD...", help="a command to start and sample")
    flags.add_output(parser, f"a {EXTENSIONS} file (default: stillframe-TIME.pb.gz)")
    flags.add_duration(parser, "until Ctrl-C or the target's exit")
    flags.add_sampling(parser)


def _dump(parser: ArgumentParser) -> None:
    flags.add_pid(parser, required=True)
    flags.add_json(parser)
    parser.add_argument("--subprocesses", action="store_true", help="dump its Python descendants too")
    parser.add_argument("--locals", action="store_true", help="show arguments and variables, which may be secrets")
    flags.add_reading(parser)


def _top(parser: ArgumentParser) -> None:
    add = parser.add_argument
    flags.add_pid(parser, required=True)
    flags.add_grouping(parser)
    flags.add_sort(parser)
    add("--interval", type=values.interval, default=1.0, metavar="T", help="between updates (default: 1s)")
    add("--window", type=values.duration, default=10.0, metavar="T", help="the time that is shown (default: 10s)")
    flags.add_duration(parser, "until q, Ctrl-C or the target's exit")
    flags.add_sampling(parser)


def _report(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="pprof, folded text or a store; several are merged")
    flags.add_viewing(parser)
    flags.add_sort(parser)
    parser.add_argument("--lines", action="store_true", help="give each line of a function its own row")
    flags.add_output(parser, f"also write it as a {EXTENSIONS} file")


def _diff(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("before", metavar="BEFORE", help="pprof, folded text or a store")
    add("after", nargs="?", metavar="AFTER", help="leave it out to compare a store's time --since with that before it")
    flags.add_viewing(parser)
    text = "what to even out (default: auto, which is none for whole runs and live memory, and otherwise duration)"
    add("--scale", type=values.word, choices=("auto", "none", "duration", "total"), default="auto", help=text)
    add(
        "--threshold",
        type=values.percentage,
        metavar="PERCENT",
        help="exit with 1 if the total, a group or a function grew, beyond noise, by more than this share of its group",
    )
    add("-o", "--output", type=values.page, metavar="FILE", help="also write a red and blue flame graph, as .html")


def _heap(parser: ArgumentParser) -> None:
    parser.usage = "stillframe heap [options] (--pid PID | -- CMD...)"
    add = parser.add_argument
    flags.add_pid(parser, required=False)
    add("command", nargs=REMAINDER, metavar="-- CMD...", help="a command to start with the probe")
    add("--interval", type=values.size, metavar="BYTES", help="allocated for each sample, on average (default: 512KiB)")
    add("--depth", type=values.depth, metavar="N", help="the innermost frames that are kept (default: 16)")
    add("--table-size", type=values.table_size, metavar="BYTES", help="the probe's room for samples (default: 64MiB)")
    text = "a .pb.gz, .html, .speedscope.json or .folded file, or .json for the live samples"
    flags.add_output(parser, f"{text} (default: stillframe-TIME.pb.gz)", values.heap_output)
    add("--json", action="store_true", help="print the live samples as JSON")
    flags.add_subprocesses(parser, "with a command, probe its descendants too; --pid includes those that are probed")
    flags.add_labels(parser)


def _events(parser: ArgumentParser) -> None:
    parser.usage = "stillframe events --event EVENT [options] (--pid PID | -- CMD...)"
    add = parser.add_argument
    flags.add_pid(parser, required=False)
    add("command", nargs=REMAINDER, metavar="-- CMD...", help="a command to start and sample")
    text = "page-faults, context-switches, syscall:NAME, call:LIB:SYMBOL, a counter such as cache-misses, or app:NAME"
    add("-e", "--event", type=values.event, required=True, help=text)
    text = "events for each sample, on average; raised in a storm (default: 1)"
    add("--every", type=values.every, default=1, metavar="N", help=text)
    flags.add_duration(parser, "until Ctrl-C or the target's exit; for app:NAME with --pid, all so far")
    flags.add_output(parser, "a .pb.gz, .html, .speedscope.json or .folded file", values.untimed_output)
    add("--subprocesses", action="store_true", help="follow descendants too, labelled with their pid")
    add(
        "--nonblocking",
        action="store_true",
        help="for syscall:NAME: no signal, so only calls that block are attributed",
    )
    flags.add_labels(parser)
    flags.add_verbose(parser, "verbose_too")
    parser.set_defaults(tasks=False, engine=None, rate=100.0, mode=None, max_hold=0.01)


def _agent(parser: ArgumentParser) -> None:
    parser.usage = "stillframe agent [options] (--pid PID | --match REGEX) --store DIR"
    add = parser.add_argument
    add("--period", type=values.interval, default=60.0, metavar="T", help="the time in each profile (default: 60s)")
    add("--listen", type=values.address, metavar="ADDR", help="serve HTTP on PORT (of loopback) or HOST:PORT")
    add("--token-file", type=values.secret_file, metavar="FILE", help="has the bearer token; or set STILLFRAME_TOKEN")
    add("--flight", type=values.interval, default=60.0, metavar="T", help="the flight recorder's length (default: 60s)")
    text = "save the flight recorder when a target passes this share of a core"
    add("--trigger-cpu", type=values.load, metavar="PERCENT", help=text)
    text = "lower the rate when sampling takes more of a core than this (default: 10%%)"
    add("--budget", type=values.load, default=0.1, metavar="PERCENT", help=text)
    add("--buffer", type=values.size, default=16 << 20, metavar="BYTES", help="for recent samples (default: 16MiB)")
    add("--heap", action="store_true", help="also store the heap of targets that `stillframe heap` has started")
    text = "also store the application's own events of this name; repeatable"
    add("--event", type=values.app_event, action="append", default=[], metavar="app:NAME", help=text)
    flags.add_unattended(parser)


def _snapshot(parser: ArgumentParser) -> None:
    parser.usage = "stillframe snapshot [options] (--pid PID | --match REGEX) --store DIR"
    add = parser.add_argument
    flags.add_duration(parser, "30s")
    parser.set_defaults(duration=30.0)
    add("--schedule", type=values.schedule, metavar="CRON", help="repeat at these times, such as '*/15 * * * *'")
    add("--timezone", metavar="ZONE", help="of the schedule, such as Europe/Paris (default: the machine's)")
    add("--jitter", type=values.delay, default=0.0, metavar="T", help="start each run up to this much later, at random")
    flags.add_unattended(parser)


def _doctor(parser: ArgumentParser) -> None:
    flags.add_pid(parser, required=False)


COMMANDS = {
    "record": ("sample a process or a command, and write a profile", _record),
    "dump": ("print every thread's stack and labels once", _dump),
    "top": ("watch a process's hottest functions live", _top),
    "report": ("print the time per function in profiles, or convert them", _report),
    "diff": ("show what grew and what shrank between two profiles", _diff),
    "heap": ("profile the live memory of a command, or of a process that was started so", _heap),
    "events": ("find who causes page faults, context switches, calls or the application's own events", _events),
    "agent": ("sample matching processes for good, into a store and to backends", _agent),
    "snapshot": ("store a profile and a dump of each match, once or on a schedule", _snapshot),
    "doctor": ("check whether attaching can work here, and say how to fix it", _doctor),
}
