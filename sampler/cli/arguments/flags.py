"""How a flag is declared, and the flags that several commands share."""

from argparse import SUPPRESS
from collections.abc import Callable
from typing import Any, NamedTuple

from stillframe.attach.labels.plans import FORMS
from stillframe.sampler.cli.arguments import values


class Flag(NamedTuple):
    """The arguments of one call of argparse's `add_argument`."""

    names: list[str]
    options: dict[str, Any]


def switch(names: str, help: str, **options: Any) -> Flag:
    """Declares a flag that takes no value. `names` is written like "-v/--verbose"."""
    return Flag(names.split("/"), {"action": "store_true", "help": help, **options})


def option(usage: str, help: str, type: Callable[[str], object] = str, **options: Any) -> Flag:
    """Declares a flag with a value, such as "-r/--rate HZ". A `default` is written as a user would type it."""
    names, _, metavar = usage.partition(" ")
    help += " (default: %(default)s)" if options.get("default") else ""
    return Flag(names.split("/"), {"metavar": metavar or None, "help": help, "type": type, **options})


def repeatable(usage: str, help: str, type: Callable[[str], object], **options: Any) -> Flag:
    return option(usage, f"{help}; repeatable", type, action="append", default=[], **options)


def pid(required: bool = False) -> Flag:
    return option("-p/--pid PID", "the ID of a running process", values.pid, required=required)


def duration(default: str) -> Flag:
    return option("-d/--duration T", f"how long to run, such as 30, 30s or 5m (default: {default})", values.duration)


def outputs(help: str, type: Callable[[str], str] = values.output) -> list[Flag]:
    as_root = "also write this label as a root frame, for formats and viewers that have no labels"
    return [
        repeatable("-o/--output FILE", help, type, dest="outputs"),
        repeatable("--root-label KEY", as_root, str.strip, dest="root_labels"),
    ]


def subprocesses(help: str) -> list[Flag]:
    """Declares both flags. With neither, the value is None, and the library decides whether to follow descendants."""
    return [switch("--subprocesses", help, default=None), _NO_SUBPROCESSES]


_NO_SUBPROCESSES = switch("--no-subprocesses", "do not follow descendants", action="store_false", dest="subprocesses")
# A default here would overwrite a -v that was given before the command's name.
VERBOSE = switch("-v/--verbose", "say which engine is used and which processes are attached", default=SUPPRESS)
JSON = switch("--json", "print JSON")
NARROWING = [
    repeatable("--by LABEL", "group by this label, such as endpoint", str.strip),
    repeatable(
        "--where K=V", "keep samples by a label: K=V, K!=V, or K~GLOB as in 'endpoint~/api/*'", values.condition
    ),
    switch("--app", "count the time in libraries as the application's line that called them"),
    option("--callers FUNCTION", "show who calls this function, and what it calls", values.function, dest="focus"),
    option("--sort", "the time to rank by (default: self)", values.word, choices=("self", "total")),
]
VIEWING = [
    *NARROWING,
    option("--type NAME", "the value to show, such as samples (default: the file's main one)", values.word),
    option("--since TIME", "read a store from this time, such as 2h, yesterday or 2026-03-01T14:30Z", values.moment),
    option("--until TIME", "read a store up to this time (default: now)", values.moment),
    option("--limit N", "how many rows to print for each group; 0 prints everything", values.count),
    JSON,
]
OWN_LABELS = [
    repeatable("--label KEY=PATH", f"take a label from {FORMS}", values.label, dest="labels"),
    repeatable("--labels FILE.toml", "take labels by the rules in this file", values.label_file, dest="label_files"),
]
LABELS = [
    *OWN_LABELS,
    switch("--no-auto-labels", "take no endpoint, trace or task from frameworks: only your own labels"),
]
READING = [
    *LABELS,
    switch("--tasks", "include suspended asyncio tasks and parked greenlets"),
    switch("--native", "include C, C++ and Rust frames, and threads that run no Python"),
    switch("--nonblocking", "never stop a thread, at some cost in accuracy"),
    option("--engine", "the stack reader; python is slow, and only for `dump`", values.word, choices=("c", "python")),
    VERBOSE,
]
_PUSHING = [
    repeatable(
        "--push URL",
        "upload to pyroscope+https://HOST, otlp+https://HOST, s3://BUCKET/PREFIX, or otlp for OTEL_EXPORTER_OTLP_*",
        values.backend,
    ),
    repeatable("--push-header HEADER", "an HTTP header that is no secret, as 'X-Scope-OrgID: shop'", values.header),
    option("--push-header-file FILE", "a file with a header on each line; for secrets", values.header_file, default=[]),
    option("--push-ca FILE", "certificates to trust, in place of the system's", values.readable),
    option(
        "--push-omit LABELS",
        "labels that are not sent to Pyroscope and OTLP",
        values.words,
        default="thread_id,thread_name,task_name,awaited_by,pid,waits_on,held_by,held_in",
    ),
    switch("--push-trace-ids", "send the label trace_id to Pyroscope, which must be version 2.1 or later"),
    option("--spool-size BYTES", "disk space for each backend's waiting uploads", values.size, default="64MiB"),
]
UNATTENDED = [
    pid(),
    option("--match REGEX", "sample every Python process whose command line matches", values.pattern),
    _NO_SUBPROCESSES,
    option("--store DIR", "the directory for the profiles"),
    option("--max-age T", "delete stored files that are older than this", values.duration, default="7d"),
    option("--max-size BYTES", "delete the oldest stored files beyond this size", values.size, default="1GiB"),
    option("--service NAME", "the label `service` (default: the target's OTEL_SERVICE_NAME or program)", str.strip),
    option("--host NAME", "the label `host` (default: this machine's name)", str.strip),
    option("--pod NAME", "the label `pod` (default: in Kubernetes, this machine's name)", str.strip),
    option("--container NAME", "the label `container` (default: the ID in the target's cgroup)", str.strip),
    *_PUSHING,
]


def sampling(wall_with: str = "--tasks") -> list[Flag]:
    """`wall_with` names the command's flags that make wall mode the default."""
    modes = f"sample threads that use a CPU (default), all threads (default with {wall_with}), or the GIL's holder"
    too_long = "sample less often if thread stops keep exceeding this"
    return [
        option("-r/--rate HZ", "samples per second", values.rate, default="100"),
        option("--mode", modes, values.word, choices=("cpu", "wall", "gil")),
        option("--max-hold T", too_long, values.duration, default="10ms"),
        *READING,
    ]
