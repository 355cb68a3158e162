"""Runs label plans inside the application, for the thread that reports an event: `profile_labels`, and the endpoint."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import copy_context
from itertools import groupby, islice, pairwise
from types import FrameType
from typing import Any

from stillframe.attach.cpython.layout.fields import BORROWERS
from stillframe.attach.cpython.limits import MAX_LABELS, MAX_VARIABLES
from stillframe.attach.cpython.stacks import Labels
from stillframe.attach.labels.plans import MAX_MATCHES, PROFILE_LABELS, Action, Kind, Plan, Step
from stillframe.attach.labels.resolve import Resolver, merge, plans_for
from stillframe.attach.labels.sources import SOURCES
from stillframe.sampler.sources.application import objects, tasks
from stillframe.sampler.sources.application.objects import MISSING, label_text, plain

_Frames = Sequence[FrameType]
_Starts = dict[tuple[str, Kind, bool], list[Any]]  # the variables' values, frames and task that fit each first step

_ROUTERS = [source.module for source in SOURCES if "endpoint" in source.labels]
_PLANS = plans_for((), {"endpoint"}, profile_labels=False)
# The plans that look for a route alternate with those that move on to the frames of a task that waits for this work.
_ROUNDS = [(borrows, list(plans)) for borrows, plans in groupby(_PLANS, lambda plan: plan.action == Action.BORROW)]
_NAMES = {plan.steps[0].text for plan in (PROFILE_LABELS, *_PLANS)}
_VARIABLE, _SPREAD, _interpret = Kind.VARIABLE, Action.SPREAD, Resolver().interpret  # an enum's members are slow to get
_STEPS: dict[Kind, Callable[[Any, Step], Any]] = {
    **dict.fromkeys((Kind.NAME, Kind.NUMBER, Kind.PREFIX), objects.part),
    Kind.FILE: lambda x, step: x if f"/{plain(x.f_code.co_filename)}".endswith(f"/{step.text}") else MISSING,
    Kind.STR: lambda value, _: value if issubclass(type(value), str) else MISSING,
    Kind.HAVING: lambda value, step: MISSING if objects.part(value, step) is MISSING else value,
    Kind.LOCAL: objects.local,
    Kind.CLOSURE: objects.free_variable,
    Kind.WAKES: tasks.woken_by,
    Kind.SENDER: tasks.sender_of,
}


def own_labels(frames: _Frames, explicit: Iterable[Plan] = (PROFILE_LABELS,), names: set[str] = _NAMES) -> Labels:
    """`frames` are the calling thread's, innermost first. Only context variables with one of `names` are read."""
    starts: _Starts = {}
    labels: dict[str, str] = {}
    for variable, value in islice(copy_context().items(), MAX_VARIABLES):
        if (name := plain(variable.name)) in names:
            starts.setdefault((name, _VARIABLE, False), []).append(value)
    for plan, end in _ends(explicit, starts, frames) if starts else ():
        for key, value in objects.items_of(end) if plan.action is _SPREAD else [(plan.key, end)]:
            fits = len(labels) < MAX_LABELS and issubclass(type(key), str) and (key := label_text(key))
            if fits and (text := label_text(value)) is not None:
                labels.setdefault(key, text)
    if "endpoint" not in labels and not sys.modules.keys().isdisjoint(_ROUTERS):
        labels = dict(_endpoint(starts, frames)) | labels
    return tuple(labels.items())


def _endpoint(starts: _Starts, frames: _Frames) -> Labels:
    found, task = [], MISSING
    for borrows, plans in _ROUNDS:
        if not borrows:
            for frame in frames:
                if (name := plain(frame.f_code.co_name)) in _NAMES:
                    starts.setdefault((name, Kind.FRAME, False), []).append(frame)
            for plan, end in _ends(plans, starts, frames):
                found.append(_interpret(plan.key, label_text(end)))
                if plan.action is Action.FIND:
                    return merge(found)
            continue
        if sys.modules.keys().isdisjoint(BORROWERS):
            break
        task = tasks.current_task() if task is MISSING else task
        starts[Step("", Kind.TASK)] = [] if task is None else [task]
        # If we lose the GIL, the task that sent this work may suspend between the plan that needs it suspended and
        # the one that needs it running. It then stays suspended, so a second pass finds it.
        for _, task in _ends(plans * 2, starts, frames):
            if borrowed := tasks.frames_of(task):
                starts, frames = {}, borrowed
                break
        else:
            break
    return ()


def _ends(plans: Iterable[Plan], starts: _Starts, frames: _Frames) -> Iterator[tuple[Plan, Any]]:
    for plan in plans:
        matches = 0
        for start in starts.get(plan.steps[0], ()):
            if matches < MAX_MATCHES and (end := _follow(plan.steps[1:], start, frames)) is not MISSING:
                matches += 1
                yield plan, end


def _follow(steps: Sequence[Step], value: Any, frames: _Frames) -> Any:
    for index, step in enumerate(steps):
        if take := _STEPS.get(step.kind):
            value = take(value, step)
        elif step.kind is Kind.CALLEE:
            value = next((inner for inner, outer in pairwise(frames) if outer is value), MISSING)
        else:  # Kind.CALLBACK
            ends = (_follow(steps[index + 1 :], callback, frames) for callback in tasks.callbacks_of(value))
            return next((end for end in ends if end is not MISSING), MISSING)
        if value is MISSING:
            break
    return value
