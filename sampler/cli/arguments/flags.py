"""Flags that several commands share."""

from argparse import ArgumentParser
from collections.abc import Callable

from stillframe.sampler.cli.arguments import values


def add_verbose(parser: ArgumentParser, dest: str) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", dest=dest, help="name the engine and each process")


def add_pid(parser: ArgumentParser, required: bool) -> None:
    parser.add_argument("-p", "--pid", type=values.pid, required=required, help="the running process")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_duration(parser: ArgumentParser, default: str) -> None:
    text = f"such as 30, 30s or 5m (default: {default})"
    parser.add_argument("-d", "--duration", type=values.duration, metavar="T", help=text)


def add_output(parser: ArgumentParser, text: str, check: Callable[[str], str] = values.output) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=check,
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


def add_grouping(parser: ArgumentParser) -> None:
    parser.add_argument("--by", type=str.strip, metavar="LABEL", help="group by this label, such as endpoint")


def add_sort(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--sort", type=values.word, choices=("self", "total"), help="the time to rank by (default: self)"
    )


def add_viewing(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_grouping(parser)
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
    add("--since", type=values.moment, metavar="TIME", help="of a store: such as 2h, yesterday or 2026-03-01T14:30Z")
    add("--until", type=values.moment, metavar="TIME", help="of a store (default: now)")
    add("--limit", type=values.count, metavar="N", help="functions to print for each group; 0 prints everything")
    add_json(parser)


def add_subprocesses(parser: ArgumentParser, text: str) -> None:
    """Descendants are followed unless they are turned off. `text` says what asking for them adds."""
    add = parser.add_argument
    add("--subprocesses", action="store_true", default=None, help=text)
    add("--no-subprocesses", action="store_false", dest="subprocesses", help="leave out the target's descendants")


def add_sampling(parser: ArgumentParser, subprocesses: bool = True) -> None:
    add = parser.add_argument
    add("-r", "--rate", type=values.rate, default=100.0, metavar="HZ", help="samples a second (default: 100)")
    add(
        "--mode",
        type=values.word,
        choices=("cpu", "wall", "gil"),
        help="sample threads that use a CPU (default), all threads (default with --tasks), or the GIL's holder",
    )
    if subprocesses:
        add_subprocesses(parser, "always label samples with their pid, and go on for as long as a descendant runs")
    add(
        "--max-hold",
        type=values.duration,
        default=0.01,
        metavar="T",
        help="sample less often while holds keep lasting longer than this (default: 10ms)",
    )
    add_reading(parser)


def add_labels(parser: ArgumentParser) -> None:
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


def add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_labels(parser)
    add("--tasks", action="store_true", help="include suspended asyncio tasks and parked greenlets")
    add("--nonblocking", action="store_true", help="never stop a thread, at some cost in accuracy")
    add("--engine", type=values.word, choices=("c", "python"), help="python is a slow second reader, for `dump` only")
    add_verbose(parser, "verbose_too")


def add_unattended(parser: ArgumentParser) -> None:
    parser.epilog = "Every flag can also come from the environment, as STILLFRAME_MAX_AGE for --max-age."
    add = parser.add_argument
    add_pid(parser, required=False)
    add("--match", type=values.pattern, metavar="REGEX", help="Python processes whose command line has this in it")
    add("--no-subprocesses", action="store_false", dest="subprocesses", help="do not follow their descendants")
    add("--store", metavar="DIR", help="the directory for the profiles")
    add("--max-age", type=values.duration, default=7 * 86_400, metavar="T", help="of stored files (default: 7d)")
    add("--max-size", type=values.size, default=1 << 30, metavar="BYTES", help="of the store (default: 1GiB)")
    for key, default in (
        ("service", "its OTEL_SERVICE_NAME, or its application or script"),
        ("host", "our host name"),
        ("pod", "in Kubernetes, our host name"),
        ("container", "the id in its cgroup"),
    ):
        add(f"--{key}", type=str.strip, metavar="NAME", help=f"the label `{key}` (default: {default})")
    text = "pyroscope+https://HOST, otlp+https://HOST, s3://BUCKET/PREFIX, or otlp for OTEL_EXPORTER_OTLP_*; repeatable"
    add("--push", type=values.backend, action="append", default=[], metavar="URL", help=text)
    text = "such as 'X-Scope-OrgID: shop'; repeatable. Others can see a command line: give secrets another way"
    add("--push-header", type=values.header, action="append", default=[], metavar="HEADER", help=text)
    add("--push-header-file", type=values.header_file, default=[], metavar="FILE", help="a header on each line")
    add("--push-ca", type=values.readable, metavar="FILE", help="certificates to trust, in place of the system's")
    text = "keep from Pyroscope and OTLP (default: thread_id,thread_name,task_name,awaited_by,pid)"
    add("--push-omit", type=values.words, metavar="LABELS", help=text)
    add("--push-trace-ids", action="store_true", help="give Pyroscope the label trace_id; it must be 2.1 or later")
    add("--spool-size", type=values.size, default=64 << 20, metavar="BYTES", help="for each backend (default: 64MiB)")
    add_sampling(parser, subprocesses=False)
