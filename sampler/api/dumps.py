"""A dump as JSON and as text."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from stillframe.attach.cpython.stacks import Frame, is_python
from stillframe.attach.target.dump import Activity
from stillframe.sampler.api.target import Dump
from stillframe.sampler.model.awaited import thing_awaited, waiting
from stillframe.sampler.model.frames import Category, category_of
from stillframe.sampler.model.native import library_name, unnamed_start
from stillframe.sampler.model.text import printable

if TYPE_CHECKING:
    from stillframe.attach.process.core.signals import Signal
    from stillframe.sampler.api.core import Core

_MAX_REPEATS = 10  # of one native frame
_MAX_PLAIN_MEMBERS = 5
_WAITING = "state", "waits_for", "waits_on", "held_by", "held_in"


def as_json(dump: Dump, with_tasks: bool, core: "Core | None" = None) -> dict[str, object]:
    described: dict[str, object] = {"pid": dump.pid, "python": dump.python or None}
    if core:
        described |= {"signal": core.signal and _signal_as_json(core.signal), "cut_off": core.is_cut_off}
    described["deadlocks"] = [*dump.deadlocks]
    described["threads"] = [*map(_as_json, dump.threads)]
    return described | ({"tasks": [*map(_as_json, dump.tasks)]} if with_tasks else {})


def as_text(dump: Dump, core: "Core | None" = None) -> str:
    lines = [f"Process {dump.pid}" + f": Python {dump.python}" * bool(dump.python)]
    lines[0] += " (free-threaded)" * dump.free_threaded + ", from a cut-off core" * bool(core and core.is_cut_off)
    threads, by_id = dump.threads, {thread.id: thread for thread in dump.threads}
    if signal := core and core.signal:
        lines.append(_signal_as_text(signal))
    for cycle in dump.deadlocks:
        lines += _deadlock_as_text([by_id[tid] for tid in cycle])
    if signal:  # its thread is the first, and is not grouped with others
        lines += _as_text(threads[:1], f"took {signal.name}")
        threads = threads[1:]
    return "\n".join(map(printable, [*lines, *_as_text(threads), *_as_text(dump.tasks)]))


def _deadlock_as_text(cycle: list[Activity]) -> Iterator[str]:
    yield ""
    yield "Deadlock: " + (f"{len(cycle)} threads wait for each other." if cycle[1:] else "a thread waits for itself.")
    for thread, following in zip(cycle, [*cycle[1:], cycle[0]], strict=True):
        holder = "it holds itself" if following is thread else f"thread {_called(following)} holds"
        what = f"{thing_awaited('lock', thread.waits_on)}, which {holder}"
        if thread.waits_for == "thread":
            what = f"thread {_called(following)} to end"
        serving = f"serving {thread.labels['endpoint']} " if "endpoint" in thread.labels else ""
        yield f"  Thread {_called(thread)}, {serving}in {_frame_as_text(_own_frame(thread)).strip()}, waits for {what}."


def _own_frame(thread: Activity) -> Frame:
    """The innermost frame that is outside the standard library, if there is one."""
    python = [*filter(is_python, thread.frames)]
    return next((each for each in python if category_of(*each[:2], False) != Category.STANDARD_LIBRARY), python[0])


def _called(thread: Activity) -> str:
    return f"{thread.id}" + f' "{thread.name}"' * (thread.name is not None)


def _signal_as_json(signal: "Signal") -> dict[str, object]:
    return signal._asdict() | {"address": None if signal.address is None else hex(signal.address)}


def _signal_as_text(signal: "Signal") -> str:
    text = f"Killed by {signal.name} in thread {signal.thread}"
    if signal.sender is not None:
        text += f", sent by process {signal.sender}" if signal.sender else ", sent from outside its PID namespace"
    return text if signal.address is None else f"{text}, at address {signal.address:#x}"


def _as_json(activity: Activity) -> dict[str, object]:
    frames = [*map(_frame_as_json, activity.frames)]
    for frame, variables in zip(frames, activity.locals, strict=False):
        if "native" not in frame:
            frame["locals"] = variables
    head: dict[str, object] = {"name": activity.name, "awaited_by": activity.awaited_by}
    if activity.id:
        running = activity.state == "running"
        head = {"id": activity.id, "name": activity.name, "running": running, "gil": activity.holds_gil}
    words = {key: value for key in _WAITING if (value := getattr(activity, key)) is not None}
    seconds = {key: round(value, 3) for key in ("waited", "age") if (value := getattr(activity, key)) is not None}
    return {**head, **words, "labels": activity.labels, **seconds, "frames": frames}


def _frame_as_json(frame: Frame) -> dict[str, object]:
    described: dict[str, object] = {"function": frame.function, "file": frame.file, "line": frame.line}
    if native := frame.native:
        described |= {"native": True, "address": hex(native.address), "build_id": native.build_id or None}
    return described


def _frame_as_text(frame: Frame) -> str:
    """A native frame has a bar in the margin, where it shows however long the function's name is."""
    if not frame.native:
        return f"    {frame.function}" + f" ({frame.file}{f':{frame.line}' * bool(frame.line)})" * bool(frame.file)
    return f"  | {frame.function}" + f" ({library_name(frame.file)})" * (unnamed_start(frame.function) is None)


def _as_text(activities: list[Activity], *remarks: str) -> Iterator[str]:
    """Threads or tasks with the same stack are listed together above it, the oldest request first."""
    groups: dict[object, list[Activity]] = {}
    for each in activities:
        groups.setdefault((tuple(map(_frame_as_text, each.frames)), repr(each.locals)), []).append(each)
    for members in groups.values():
        first = members[0]
        yield ""
        if len(members) > 1:
            yield f"{len(members)} {'threads' if first.id else 'tasks'} with the same stack:"
        plain = 0
        for member in sorted(members, key=lambda each: -(each.age or 0)):
            plain += not (member.labels or member.id)
            if member.labels or plain <= _MAX_PLAIN_MEMBERS:
                yield from _heading(member, *remarks)
        if plain > _MAX_PLAIN_MEMBERS:
            yield f"... and {plain - _MAX_PLAIN_MEMBERS} more with no labels"
        for line, run in groupby(_stack_as_text(first)):
            count = sum(1 for _ in run)
            is_recursion = count > _MAX_REPEATS and line.startswith("  |")
            yield from [line, f"  | ... {count - 1:,} more of the same"] if is_recursion else [line] * count


def _stack_as_text(activity: Activity) -> Iterator[str]:
    for index, frame in enumerate(activity.frames):
        yield _frame_as_text(frame)
        for name, value in activity.locals[index].items() if index < len(activity.locals) else ():
            yield f"        {name} = {value}"


def _heading(activity: Activity, *remarks: str) -> Iterator[str]:
    name = "" if activity.name is None else f' "{activity.name}"'
    state = activity.state if activity.waited is None else f"{activity.state} for {activity.waited:.2f} s"
    details = [*remarks, state, *["holds the GIL"] * activity.holds_gil]
    if activity.waits_for:
        details.append(waiting(activity.waits_for, activity.waits_on))
    if activity.held_by or activity.held_in:
        details.append(
            f"held by {activity.held_by or 'another thread'}" + f" in {activity.held_in}" * bool(activity.held_in)
        )
    if activity.awaited_by is not None:
        details.append(f'awaited by "{activity.awaited_by}"')
    if activity.age is not None:
        details.append(f"in flight for {activity.age:.2f} s")
    yield f"{f'Thread {activity.id}' if activity.id else 'Task'}{name}: {', '.join(details)}"
    if activity.labels:
        yield "  labels: " + ", ".join(f"{key}={value}" for key, value in activity.labels.items())
