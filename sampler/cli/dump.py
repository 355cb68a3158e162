"""`stillframe dump`"""

import json
from argparse import Namespace

from attach.runtime import Runtime
from attach.target import Thread, attach_to, dump, open_process
from attach.wire import State
from sampler.cli import console
from sampler.sources.ticks import STATE_NAMES
from sampler.text import printable


def run(arguments: Namespace) -> int:
    runtime = attach_to(open_process(arguments.pid), arguments.nonblocking)
    for warning in runtime.warnings:
        console.warn(warning)
    engine, threads = dump(runtime, arguments.plans, arguments.nonblocking, arguments.engine, console.warn)
    if arguments.verbose:
        console.say(f"engine: {'C' if engine == 'c' else 'Python'}")
    print(_as_json(runtime, threads) if arguments.json else _as_text(runtime, threads))
    return 0


def _as_json(runtime: Runtime, threads: list[Thread]) -> str:
    described = [
        {
            "id": thread.id,
            "name": thread.name,
            "running": thread.state == State.RUNNING,
            "gil": thread.holds_gil,
            "labels": thread.labels,
            "frames": [{"function": each.function, "file": each.file, "line": each.line} for each in thread.frames],
        }
        for thread in threads
    ]
    return json.dumps({"pid": runtime.process.pid, "python": str(runtime.version), "threads": described})


def _as_text(runtime: Runtime, threads: list[Thread]) -> str:
    lines = [f"Process {runtime.process.pid}: {runtime.description}"]
    for thread in threads:
        name = "" if thread.name is None else f' "{thread.name}"'
        lines += [
            "",
            f"Thread {thread.id}{name}: {STATE_NAMES[thread.state]}{', holds the GIL' * thread.holds_gil}",
        ]
        if thread.labels:
            lines.append("  labels: " + ", ".join(f"{key}={value}" for key, value in thread.labels.items()))
        lines += [f"    {each.function}" + f" ({each.file}:{each.line})" * bool(each.file) for each in thread.frames]
    return "\n".join(map(printable, lines))
