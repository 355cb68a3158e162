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
_FOLLOWING = [plan for plan in _ROUTING if plan.follows_tasks]
_BORROWING = [plan for plan in _PLANS if plan.action == Action.BORROW]
_ROUTERS = {plan.package.module for plan in _ROUTING if plan.package}
_BORROWERS = watched_by(_PLANS).borrowers
_NAMES = {plan.steps[0].text for plan in (PROFILE_LABELS, *_PLANS) if plan.steps[0].kind == Kind.VARIABLE}
_interpret = Resolver().interpret
# An enum's members are slow to get.
_VARIABLE, _FRAME, _TASK, _CALLEE = Kind.VARIABLE, Kind.FRAME, Kind.TASK, Kind.CALLEE
_SPREAD, _FIND = Action.SPREAD, Action.FIND


class _Index:
    """The plans that wait for no other import, by where they start. Most start nowhere for a given event."""

    def __init__(self, plans: Iterable[Plan], imported: frozenset[str]) -> None:
        self._plans = [plan for plan in plans if not plan.module or plan.module in imported]
        self._by_start: dict[tuple[str, Kind], list[int]] = {}
        for at, plan in enumerate(self._plans):
            self._by_start.setdefault(plan.steps[0][:2], []).append(at)
        self._functions = {text for text, kind in self._by_start if kind is _FRAME}
        self._prefixes = tuple(text[:-1] for text in self._functions if text.endswith("*"))

    def starts(self, variables: _Variables, frames: _Frames, task: Any) -> list[tuple[Plan, list[Any]]]:
        """The plans that can start, in order, each with the objects from which it does."""
        found = {at: values for name, values in variables.items() for at in self._by_start.get((name, _VARIABLE), ())}
        if task is not None:
            found |= {at: [task] for at in self._by_start.get(("", _TASK), ())}
        functions, prefixes = self._functions, self._prefixes
        for depth, frame in enumerate(frames):
            if (name := plain(frame.f_code.co_name)) in functions or (prefixes and name.startswith(prefixes)):
                for at in self._starting_in(name, f"/{plain(frame.f_code.co_filename)}"):
                    if self._plans[at].steps[2].kind is not _CALLEE:
                        found.setdefault(at, []).append(frame)
                    elif depth:
                        found.setdefault(at, []).append(frames[depth - 1])
        return [(self._plans[at], found[at]) for at in sorted(found)]

    def _starting_in(self, function: str, file: str) -> Iterator[int]:
        for name in function, *(f"{prefix}*" for prefix in self._prefixes if function.startswith(prefix)):
            for at in self._by_start.get((name, _FRAME), ()):
                if not (ending := self._plans[at].steps[1].text) or file.endswith(f"/{ending}"):
                    yield at


_indexes: dict[frozenset[str], list[_Index]] = {}  # by the routers that are imported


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
        _indexes[routers] = [_Index(each, routers | {"_asyncio"}) for each in (_ROUTING, _BORROWING, _FOLLOWING)]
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
        if not left or routers.isdisjoint(_BORROWERS) or "_asyncio" not in sys.modules:
            break
        task = tasks.current_task() if task is MISSING else task
        # If we lose the GIL, the task that sent this work may suspend between the plan that needs it suspended and
        # the one that needs it running. It then stays suspended, so a second pass finds it.
        leads = borrowing.starts({}, frames, task) * 2
        for task in (end for plan, starts in leads for end in _ends(plan, starts)):
            if borrowed := tasks.frames_of(task):
                routing, frames = following, borrowed
                break
        else:
            break
    return merge(found) if found else ()


def _ends(plan: Plan, starts: Iterable[Any]) -> Iterator[Any]:
    rest = plan.steps[1:] if plan.steps[0].kind is not _FRAME else plan.steps[2 + (plan.steps[2].kind is _CALLEE) :]
    ends = (steps.follow(rest, start) for start in starts)
    return islice((end for end in ends if end is not MISSING), MAX_MATCHES)
