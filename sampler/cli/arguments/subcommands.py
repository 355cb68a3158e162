"""The commands, and the flags of each."""

from argparse import REMAINDER, SUPPRESS
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stillframe.sampler.cli.arguments import flags, values
from stillframe.sampler.cli.arguments.flags import Flag, option, repeatable, switch
from stillframe.sampler.formats import EXTENSIONS


class Subcommand(NamedTuple):
    summary: str
    flags: Sequence[Flag]
    usage: str = ""  # replaces the usage line that argparse would make
    defaults: Mapping[str, object] = {}  # values for which the command has no flag
    reads_environment: bool = False


def _pid_or_command(help: str) -> list[Flag]:
    return [flags.pid(), option("command -- CMD...", help, nargs=REMAINDER)]


_PID_OR_COMMAND = "[options] (--pid PID | -- CMD...)"
_PID_OR_CORE = "[options] (--pid PID [--subprocesses] | --core FILE [--sysroot DIR])"
_PID_OR_MATCH = "[options] (--pid PID | --match REGEX) --store DIR"
_DEFAULT_OUTPUT = "(default: stillframe-TIME.pb.gz)"
_UNTIMED = ".pb.gz, .html, .speedscope.json or .folded"
_FOLLOWING = flags.subprocesses("always label samples with their pid, and go on for as long as a descendant runs")
_CORE = [
    option("--core FILE", "read a core file, from the kernel or gcore"),
    option("--sysroot DIR", "with --core, the root of the files of the machine or container that it came from"),
]

_RECORD = [
    *_pid_or_command("a command to start and sample"),
    *flags.outputs(f"write a {EXTENSIONS} file {_DEFAULT_OUTPUT}"),
    switch("--source", "put the text of the sampled functions into the .html output"),
    flags.duration("until Ctrl-C or the target's exit"),
    *_FOLLOWING,
    *flags.sampling(),
]
_DUMP = [
    flags.pid(),
    *_CORE,
    flags.JSON,
    switch("--subprocesses", "dump its Python descendants too"),
    switch("--locals", "show arguments and variables, which may be secrets"),
    *flags.READING,
]
_TOP = [
    flags.pid(required=True),
    *flags.NARROWING,
    option("--interval T", "the time between updates", values.interval, default="1s"),
    option("--window T", "show the samples of this much recent time", values.duration, default="10s"),
    flags.duration("until q, Ctrl-C or the target's exit"),
    *_FOLLOWING,
    *flags.sampling(),
]
_REPORT = [
    option("files FILE", "a pprof file, folded text or a store; several are merged", nargs="+"),
    *flags.VIEWING,
    switch("--requests", "list the slowest traces, or values of --by, and what each waited for; needs a wall profile"),
    switch("--source", SUPPRESS),  # only so that it can be refused with a reason
    switch("--lines", "give each line of a function its own row"),
    *flags.outputs(f"also write the profile as a {EXTENSIONS} file"),
]
_DIFF = [
    option("before BEFORE", "a pprof file, folded text or a store"),
    option("after AFTER", "leave it out to compare a store's time after --since with the time before", nargs="?"),
    *flags.VIEWING,
    option(
        "--scale",
        "scale BEFORE to the duration or the total of AFTER; auto uses the duration, except for whole runs and live "
        "memory",
        values.word,
        choices=("auto", "none", "duration", "total"),
        default="auto",
    ),
    option(
        "--threshold PERCENT",
        "exit with 1 if the total, a group or a function grew, beyond noise, by more than this share of its group",
        values.percentage,
    ),
    option("-o/--output FILE", "also write the differences as a red and blue flame graph, in .html", values.page),
]
_HEAP = [
    *_pid_or_command("a command to start with the heap probe"),
    *_CORE,
    switch("--holders", "show who holds the memory, with no probe (default where there is none)"),
    switch("--peak", "give the heap as it was at its highest; needs the probe"),
    switch("--native", "add the frames of C, C++ and Rust; give it at the launch"),
    option("--interval BYTES", "the mean number of allocated bytes between samples (default: 512KiB)", values.size),
    option("--depth N", "keep this many innermost frames of each stack (default: 16)", values.depth),
    option("--table-size BYTES", "the target's memory that may hold samples (default: 128MiB)", values.table_size),
    *flags.outputs(f"write a {_UNTIMED} file, or the live samples as .json {_DEFAULT_OUTPUT}", values.heap_output),
    switch("--json", "print the live samples as JSON"),
    *flags.subprocesses("with a command, probe its descendants too; --pid includes them by default"),
    *flags.LABELS,
]
_EVENTS = [
    *_pid_or_command("a command to start and sample"),
    option(
        "-e/--event",
        "page-faults, context-switches, syscall:NAME, call:LIB:SYMBOL, a counter such as cache-misses, or app:NAME",
        values.event,
        required=True,
    ),
    option("--every N", "the mean number of events per sample; raised if they come fast", values.every, default="1"),
    flags.duration("until Ctrl-C or the target's exit; app:NAME with --pid gives all events so far"),
    *flags.outputs(f"write a {_UNTIMED} file {_DEFAULT_OUTPUT}", values.untimed_output),
    switch("--subprocesses", "follow descendants too, labelled with their pid"),
    switch("--nonblocking", "for syscall:NAME, never interrupt a thread; only calls that block then get a stack"),
    *flags.LABELS,
    flags.VERBOSE,
]
_AGENT = [
    option("--period T", "the time that each stored profile covers", values.interval, default="60s"),
    option("--listen ADDR", "serve HTTP on HOST:PORT, or on a PORT of 127.0.0.1", values.address),
    option("--token-file FILE", "a file with the token for HTTP clients; or set STILLFRAME_TOKEN", values.secret_file),
    option("--flight T", "how much recent time the flight recorder keeps", values.interval, default="60s"),
    option("--trigger-cpu PERCENT", "save the flight recorder when a target exceeds this much of a core", values.load),
    switch(
        "--trigger-hang",
        "save the flight recorder and a dump when an event loop stalls or threads deadlock; needs wall mode",
    ),
    option("--budget PERCENT", "lower the rate to use at most this much of a core", values.load, default="10%"),
    option("--buffer BYTES", "the memory for recent samples", values.size, default="16MiB"),
    switch("--heap", "also store the heap of targets that `stillframe heap` has started"),
    repeatable("--event app:NAME", "also store the application's own events of this name", values.app_event),
    *flags.UNATTENDED,
    *flags.sampling("--tasks or --trigger-hang"),
]
_SNAPSHOT = [
    option("-d/--duration T", "how long to sample, such as 30, 30s or 5m", values.duration, default="30s"),
    option("--schedule CRON", "repeat at these times, such as '*/15 * * * *'", values.schedule),
    option("--timezone ZONE", "the schedule's time zone, such as Europe/Paris (default: the machine's)"),
    option("--jitter T", "start each run up to this much later, at random", values.delay, default=0.0),
    *flags.UNATTENDED,
    *flags.sampling(),
]

SUBCOMMANDS = {
    "record": Subcommand("sample a process or a command, and write a profile", _RECORD, _PID_OR_COMMAND),
    "dump": Subcommand("print every thread's stack and labels once", _DUMP, _PID_OR_CORE),
    "top": Subcommand("watch a process's hottest functions live", _TOP),
    "report": Subcommand("print the time per function or request in profiles, or convert them", _REPORT),
    "diff": Subcommand("show what grew and what shrank between two profiles", _DIFF),
    "heap": Subcommand(
        "show who holds memory, who allocated it, or what made the peak",
        _HEAP,
        "[options] (--pid PID | --core FILE | -- CMD...)",
    ),
    "events": Subcommand(
        "find the code that causes page faults, context switches, calls or the application's own events",
        _EVENTS,
        f"--event EVENT {_PID_OR_COMMAND}",
        defaults={"tasks": False, "native": False, "engine": None, "rate": 100.0, "mode": None, "max_hold": 0.01},
    ),
    "agent": Subcommand(
        "sample processes continuously, and store and upload profiles", _AGENT, _PID_OR_MATCH, reads_environment=True
    ),
    "snapshot": Subcommand(
        "store a profile and stack dumps, once or on a schedule", _SNAPSHOT, _PID_OR_MATCH, reads_environment=True
    ),
    "doctor": Subcommand(
        "check whether attaching can work here and which labels come, and say how to fix it",
        [
            flags.pid(),
            option("-d/--duration T", "how long to watch the process for labels", values.duration, default="2s"),
            *flags.OWN_LABELS,
        ],
    ),
}
