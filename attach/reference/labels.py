"""Runs label plans on the memory of another process."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from stillframe.attach.cpython.limits import MAX_LABEL, MAX_LABELS, MAX_MATCHES, MAX_WAITERS_FOLLOWED
from stillframe.attach.cpython.objects import coroutines
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.dicts import Entries, matches
from stillframe.attach.cpython.objects.variables import local_name_at, local_named, variables_of
from stillframe.attach.errors import TornRead
from stillframe.attach.helper.wire import Value
from stillframe.attach.labels.plans import Action, Kind, Plan
from stillframe.attach.reference.copies import copy_value, scalar
from stillframe.attach.reference.frames import Subject, places_of
from stillframe.attach.reference.steps import Stepper

_TRACE_ID, _SPAN_ID = 16, 8  # their bytes in a record. The byte after them is 1 while they are valid.
_AWAITS = Action.AWAITS_DESCRIPTOR, Action.AWAITS_CHILD


def labels_of(objects: Objects, subject: Subject, plans: Sequence[Plan]) -> tuple[Value, ...]:
    """What the plans find, as alternating keys and values."""
    run = _Run(objects, subject)
    run.all(plan for plan in plans if plan.action < Action.BORROW)
    for _ in range(MAX_WAITERS_FOLLOWED if objects.layout.borrowing else 0):
        following = [plan for plan in plans if plan.follows_tasks and not run.has_answered(plan)]
        if not following or not any(run.from_each_start(plan) for plan in plans if plan.action == Action.BORROW):
            break
        run.all(following)
    return tuple(run.found)


def awaited_number(objects: Objects, task: Subject, plans: Iterable[Plan]) -> tuple[Plan, int] | None:
    """The descriptor or the child's PID that a suspended task awaits, after the plan that has found it."""
    run = _Run(objects, task._replace(context=0))
    for plan in plans:
        if plan.action in _AWAITS and run.from_each_start(plan):
            return plan, run.number
    return None


class _Run:
    def __init__(self, objects: Objects, subject: Subject) -> None:
        self.found: list[Value] = []
        self.number = 0  # what a plan of _AWAITS has found
        self._objects, self._stepper = objects, Stepper(objects, subject.context, subject.thread_state)
        self._done: set[tuple[int, Action]] = set()  # groups, each with an action that has succeeded in it
        self._own_labels = 0
        self._take(subject)

    def _take(self, subject: Subject) -> None:
        self._subject = subject
        self._functions = "\n".join(place.code.name for place in subject.places)

    def has_answered(self, plan: Plan) -> bool:
        return any((plan.group, action) in self._done for action in (Action.LABEL, Action.FIND, plan.action))

    def all(self, plans: Iterable[Plan]) -> None:
        for plan in plans:
            if not self.has_answered(plan) and self.from_each_start(plan) and plan.group:
                self._done.add((plan.group, plan.action))

    def from_each_start(self, plan: Plan) -> bool:
        objects, root = self._objects, plan.steps[0]
        module = getattr(objects.layout, f"module_{plan.slot}", 0)
        if plan.slot and not module:
            return False
        match root.kind:
            case Kind.RECORD:
                with suppress(TornRead):
                    return self._copy_record(plan)
                return False
            case Kind.FRAME:
                return root.text.removesuffix("*") in self._functions and self._from_frames(plan)
            case Kind.VARIABLE:
                starts: Iterable[int] = (
                    x.value for x in self._stepper.variables if matches(objects, x.name, root.text)
                )
            case _:
                starts = [self._subject.task if root.kind == Kind.TASK else module]
        wanted = MAX_MATCHES if plan.action < Action.FIND or plan.action == Action.PREFIX else 1
        return bool(list(islice(filter(None, (self._run(plan, 1, start) for start in starts)), wanted)))

    def _from_frames(self, plan: Plan) -> bool:
        objects, found = self._objects, False
        local = 3 if plan.steps[2].kind == Kind.CALLEE else 2
        text, kind, _ = plan.steps[local]
        for frame in islice(self._frames(plan, local == 3), MAX_MATCHES):
            name = local_name_at(objects, frame, int(text)) if kind == Kind.POSITION else text
            if plan.action == Action.LABEL:  # it takes the innermost frame that has its variable, and no other
                if any(matches(objects, each, name) for each, _ in variables_of(objects, frame)):
                    self._run(plan, local + 1, local_named(objects, frame, name))
                    return True
                continue
            with suppress(TornRead):
                found |= self._run(plan, local + 1, local_named(objects, frame, name))
            if found and plan.action != Action.PREFIX:
                break
        return found

    def _frames(self, plan: Plan, wants_callee: bool) -> Iterator[int]:
        places, (function, file, *_) = self._subject.places, plan.steps
        for at, place in enumerate(places):
            if at >= wants_callee and place.runs(function.text) and place.is_in(file.text):
                yield places[at - wants_callee].frame

    def _run(self, plan: Plan, first: int, start: int) -> bool:
        is_rule = plan.action >= Action.FIND
        try:
            value = self._stepper.end_of(plan.steps[first:], start, is_rule)
            return bool(value) and not (is_rule and value == self._objects.layout.none) and self._act(plan, value)
        except TornRead:
            if is_rule:  # misreading a library's objects must not lose the whole reading
                return False
            raise

    def _act(self, plan: Plan, value: int) -> bool:
        objects = self._objects
        match plan.action:
            case Action.BORROW:
                return self._borrow(value)
            case Action.AWAITS_DESCRIPTOR | Action.AWAITS_CHILD:
                if (number := objects.integer(value)) is None or not 0 <= number < 2**31:
                    return False
                self.number = number
            case Action.COPY:
                self.found += Value.of(plan.key), copy_value(objects, value)
            case Action.SPREAD:
                items = entries.items() if (entries := Entries.of(objects, value)) else ()
                for key, each in [*items]:
                    if objects.is_a(key, Flag.STR):
                        self._add_own(objects.text(key, MAX_LABEL), scalar(objects, each, MAX_LABEL))
            case Action.LABEL:
                return self._add_own(plan.key, self._stepper.copy_of_end(plan.steps[-1], value))
            case _:
                if not (copied := self._stepper.copy_of_end(plan.steps[-1], value)):
                    return False
                self.found += Value.of(plan.key), copied
        return True

    def _add_own(self, key: str, value: Value | None) -> bool:
        if value and self._own_labels < MAX_LABELS:
            self.found += Value.of(key), value
            self._own_labels += 1
        return bool(value)

    def _borrow(self, task: int) -> bool:
        objects, layout = self._objects, self._objects.layout
        if not coroutines.is_task(objects, task):
            return False
        running = (frames for each, frames in self._stepper.running_tasks() if each == task)
        places = list(places_of(objects, coroutines.task_frames(objects, task) or next(running, [])))
        # A coroutine of Cython's has no frames, but plans can start from its task.
        if not places and coroutines.is_generator_like(objects, objects.word(task + (layout.task_coroutine or 0))):
            return False
        self._take(self._subject._replace(places=places, task=task))
        return True

    def _copy_record(self, plan: Plan) -> bool:
        objects, layout, block = self._objects, self._objects.layout, self._subject.pthread
        if not block or layout.record_offset is None:
            return False
        if layout.record_module:  # through the dynamic thread vector, whose entries glibc makes two words
            vector, glibc = objects.word(block + 8), layout.pthread_cleanup is not None
            if objects.word(vector - 16 * glibc) < layout.record_module:
                return False
            block = objects.word(vector + (8 << glibc) * layout.record_module)
        record = objects.memory.read(objects.word((block + layout.record_offset) % 2**64), _TRACE_ID + _SPAN_ID + 1)
        if record[-1] == 1:
            number = int.from_bytes(record[:_TRACE_ID] if plan.steps[0].text == "trace_id" else record[_TRACE_ID:-1])
            self.found += Value.of(plan.key), Value.of(str(number))
        return record[-1] == 1
