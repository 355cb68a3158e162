"""`stillframe dump`"""

import json
from argparse import Namespace
from collections.abc import Iterator

from attach.automatic import REQUEST_LABELS, START_LABELS, TASK_LABELS, plans_for
from attach.dump import Activity, dump
from attach.helper import Helper
from attach.target import attach_to, open_process
from attach.wire import Settings, State
from sampler.cli import console
from sampler.sources.ticks import STATE_NAMES
from sampler.text import printable

_MAX_PLAIN_MEMBERS = 5


def run(arguments: Namespace) -> int:
    runtime = attach_to(open_process(arguments.pid), arguments.nonblocking)
    for warning in runtime.warnings:
        console.warn(warning)
    automatic = REQUEST_LABELS | START_LABELS if arguments.automatic else set()
    plans = plans_for(arguments.plans, automatic | TASK_LABELS if arguments.tasks else automatic)
    settings = Settings(nonblocking=arguments.nonblocking, tasks=arguments.tasks, locals=arguments.locals)
    with Helper(arguments.engine, plans, console.warn) as helper:
        if arguments.verbose:
            console.say(f"engine: {'C' if helper.engine == 'c' else 'Python'}")
        threads, tasks = dump(helper, runtime, settings, console.warn)
    keys = {key for each in (*threads, *tasks) for key in each.labels}
    console.warn_of_unused_labels({plan.key for plan in arguments.plans}, keys)
    if arguments.json:
        described = {"pid": runtime.process.pid, "python": str(runtime.version), "threads": [*map(_as_json, threads)]}
        print(json.dumps(described | ({"tasks": [*map(_as_json, tasks)]} if arguments.tasks else {})))
    else:
        lines = [f"Process {runtime.process.pid}: {runtime.description}", *_as_text(threads), *_as_text(tasks)]
        print("\n".join(map(printable, lines)))
    return 0


def _as_json(activity: Activity) -> dict[str, object]:
    frames: list[dict[str, object]] = [
        {"function": frame.function, "file": frame.file, "line": frame.line} for frame in activity.frames
    ]
    for frame, variables in zip(frames, activity.locals, strict=False):
        frame["locals"] = variables
    head: dict[str, object] = {"name": activity.name, "awaited_by": activity.awaited_by}
    if activity.id:
        running = activity.state == State.RUNNING
        head = {"id": activity.id, "name": activity.name, "running": running, "gil": activity.holds_gil}
    age = {} if activity.age is None else {"age": round(activity.age, 3)}
    return {**head, "labels": activity.labels, **age, "frames": frames}


def _as_text(activities: list[Activity]) -> Iterator[str]:
    """Those with the same stack stand together above it, the oldest request first."""
    groups: dict[object, list[Activity]] = {}
    for each in activities:
        groups.setdefault((tuple(each.frames), repr(each.locals)), []).append(each)
    for members in groups.values():
        first = members[0]
        yield ""
        if len(members) > 1:
            yield f"{len(members)} {'threads' if first.id else 'tasks'} with the same stack:"
        plain = 0
        for member in sorted(members, key=lambda each: -(each.age or 0)):
            plain += not (member.labels or member.id)
            if member.labels or plain <= _MAX_PLAIN_MEMBERS:
                yield from _heading(member)
        if plain > _MAX_PLAIN_MEMBERS:
            yield f"... and {plain - _MAX_PLAIN_MEMBERS} more with no labels"
        for index, frame in enumerate(first.frames):
            yield f"    {frame.function}" + f" ({frame.file}:{frame.line})" * bool(frame.file)
            for name, value in first.locals[index].items() if index < len(first.locals) else ():
                yield f"        {name} = {value}"


def _heading(activity: Activity) -> Iterator[str]:
    name = "" if activity.name is None else f' "{activity.name}"'
    facts = [STATE_NAMES[activity.state], *["holds the GIL"] * activity.holds_gil]
    if activity.awaited_by is not None:
        facts.append(f'awaited by "{activity.awaited_by}"')
    if activity.age is not None:
        facts.append(f"in flight for {activity.age:.2f} s")
    yield f"{f'Thread {activity.id}' if activity.id else 'Task'}{name}: {', '.join(facts)}"
    if activity.labels:
        yield "  labels: " + ", ".join(f"{key}={value}" for key, value in activity.labels.items())
