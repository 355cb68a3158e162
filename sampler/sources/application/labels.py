"""Runs label plans inside the application, for the thread that reports an event: `profile_labels`, and the endpoint."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextvars import copy_context
from itertools import islice
from types import FrameType
from typing import Any

from stillframe.attach.cpython.limits import MAX_LABELS, MAX_MATCHES, MAX_VARIABLES, MAX_WAITERS_FOLLOWED
from stillframe.attach.cpython.stacks import Labels
from stillframe.attach.labels.planning import plans_for, watched_by
from stillframe.attach.labels.plans import PROFILE_LABELS, Action, Kind, Plan
from stillframe.attach.labels.resolve import Found, Resolver, merge
from stillframe.sampler.sources.application import objects, steps, tasks
from stillframe.sampler.sources.application.objects import MISSING, label_text, plain

_Frames = Sequence[FrameType]
_Variables = dict[str, list[Any]]  # the values of the context variables of each name

_PLANS = [plan for plan in plans_for((), {"endpoint"}, profile_labels=False) if steps.can_follow(plan.steps)]
_ROUTING = [plan for plan in _PLANS if plan.action != Action.BORROW]
_BORROWING = [plan for plan in _PLANS if plan.action == Action.BORROW]
_ROUTERS = {plan.package.module for plan in _ROUTING if plan.package}
_BORROWERS = watched_by(_PLANS).borrowers
_NAMES = {plan.steps[0].text for plan in (PROFILE_LABELS, *_PLANS) if plan.steps[0].kind == Kind.VARIABLE}
_interpret = Resolver().interpret
# An enum's members are slow to get.
_VARIABLE, _FRAME, _CALLEE, _SPREAD, _FIND = Kind.VARIABLE, Kind.FRAME, Kind.CALLEE, Action.SPREAD, Action.FIND


class _Index:
    """The plans of the libraries that are imported, by where they start. Most start nowhere for a given event."""

    def __init__(self, plans: Iterable[Plan]) -> None:
        self._plans = [plan for plan in plans if not plan.module or plan.module in sys.modules]
        self._others = [(at, plan) for at, plan in enumerate(self._plans) if plan.steps[0].kind is not _FRAME]
        self._by_code: dict[tuple[str, str], list[int]] = {}

    def starts(self, variables: _Variables, frames: _Frames, task: Any) -> list[tuple[Plan, list[Any]]]:
        """The plans that can start, in order, each with the objects from which it does."""
        found: dict[int, list[Any]] = {}
        for at, plan in self._others:
            if values := variables.get(plan.steps[0].text) if plan.steps[0].kind is _VARIABLE else task:
                found[at] = values
        for depth, frame in enumerate(frames):
            for at in self._starting_in(plain(frame.f_code.co_name), frame):
                if self._plans[at].steps[2].kind is not _CALLEE:
                    found.setdefault(at, []).append(frame)
                elif depth:
                    found.setdefault(at, []).append(frames[depth - 1])
        return [(self._plans[at], found[at]) for at in sorted(found)]

    def _starting_in(self, name: str, frame: FrameType) -> Sequence[int]:
        key = name, plain(frame.f_code.co_filename)
        if (known := self._by_code.get(key)) is None:
            if len(self._by_code) == _MAX_KNOWN_CODE:
                self._by_code.clear()
            known = self._by_code[key] = [at for at, plan in enumerate(self._plans) if _starts_in(plan, *key)]
        return known


_MAX_KNOWN_CODE = 10_000
_indexes: dict[frozenset[str], tuple[_Index, _Index, _Index]] = {}  # by the routers that are imported


def own_labels(frames: _Frames, explicit: Iterable[Plan] = (PROFILE_LABELS,), names: set[str] = _NAMES) -> Labels:
    """`frames` are the calling thread's, innermost first. Only context variables with one of `names` are read."""
    variables: _Variables = {}
    labels: dict[str, str] = {}
    for variable, value in islice(copy_context().items(), MAX_VARIABLES):
        if (name := plain(variable.name)) in names:
            variables.setdefault(name, []).append(value)
    for plan in explicit if variables else ():
        for end in _ends(plan, variables.get(plan.steps[0].text, ())):
            for key, value in objects.items_of(end) if plan.action is _SPREAD else [(plan.key, end)]:
                fits = len(labels) < MAX_LABELS and issubclass(type(key), str) and (key := label_text(key))
                if fits and (text := label_text(value)) is not None:
                    labels.setdefault(key, text)
    if "endpoint" not in labels and (routers := sys.modules.keys() & _ROUTERS):
        labels = dict(_endpoint(frozenset(routers), variables, frames)) | labels
    return tuple(labels.items())


def _endpoint(routers: frozenset[str], variables: _Variables, frames: _Frames) -> Labels:
    if routers not in _indexes:
        _indexes[routers] = _Index(_ROUTING), _Index(_BORROWING), _Index(x for x in _ROUTING if x.follows_tasks)
    routing, borrowing, following = _indexes[routers]
    found: list[Found | None] = []
    done: set[Action] = set()
    task = MISSING
    for left in range(MAX_WAITERS_FOLLOWED, -1, -1):
        for plan, starts in routing.starts(variables, frames, None):
            for end in _ends(plan, starts) if plan.action not in done else ():
                if end is not None and (text := label_text(end)) is not None:
                    found.append(_interpret(plan.key, text))
                    done.add(plan.action)
                    if plan.action is _FIND:
                        return merge(found)
        if not left or routers.isdisjoint(_BORROWERS):
            break
        task = tasks.current_task() if task is MISSING else task
        # If we lose the GIL, the task that sent this work may suspend between the plan that needs it suspended and
        # the one that needs it running. It then stays suspended, so a second pass finds it.
        leads = borrowing.starts({}, frames, None if task is None else [task]) * 2
        for task in (end for plan, starts in leads for end in _ends(plan, starts)):
            if borrowed := tasks.frames_of(task):
                routing, frames = following, borrowed
                break
        else:
            break
    return merge(found)


def _starts_in(plan: Plan, name: str, file: str) -> bool:
    function, *rest = plan.steps
    if function.kind is not _FRAME or not f"/{file}".endswith(rest[0].text and f"/{rest[0].text}"):
        return False
    return name.startswith(function.text[:-1]) if function.text.endswith("*") else name == function.text


def _ends(plan: Plan, starts: Iterable[Any]) -> Iterator[Any]:
    rest = plan.steps[1:] if plan.steps[0].kind is not _FRAME else plan.steps[2 + (plan.steps[2].kind is _CALLEE) :]
    ends = (steps.follow(rest, start) for start in starts)
    return islice((end for end in ends if end is not MISSING), MAX_MATCHES)
