"""Runs label plans on the memory of another process."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

from stillframe.attach.cpython.limits import MAX_LABEL, MAX_LABELS, MAX_SENDING_FRAMES
from stillframe.attach.cpython.objects import context, coroutines
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.dicts import Entries, Prefix, matches
from stillframe.attach.cpython.objects.instances import attribute
from stillframe.attach.cpython.objects.states import context_of, older_states
from stillframe.attach.cpython.objects.variables import closure_value, local_named
from stillframe.attach.errors import TornRead
from stillframe.attach.helper.wire import Tag, Value
from stillframe.attach.labels.plans import MAX_MATCHES, Action, Kind, Plan, Step
from stillframe.attach.reference.copies import copy_value, scalar
from stillframe.attach.reference.frames import Place, chain_of_thread, places_of

_TRACE_IDS = 24  # the bytes of a trace id and a span id. The byte after them is 1 while they are valid.
_AWAITS = Action.AWAITS_DESCRIPTOR, Action.AWAITS_CHILD


class Subject(NamedTuple):
    """The thread, task or greenlet whose labels are read."""

    places: list[Place]
    context: int
    task: int = 0
    pthread: int = 0
    thread_state: int = 0


def labels_of(objects: Objects, subject: Subject, plans: Iterable[Plan]) -> tuple[Value, ...]:
    """What the plans find, as alternating keys and values."""
    run, answered, borrowed = _Run(objects, subject), set(), False
    for plan in (plan for plan in plans if plan.action not in _AWAITS):
        borrowed &= plan.action == Action.BORROW
        if plan.group in answered or borrowed or not run.from_each_start(plan):
            continue
        borrowed = plan.action == Action.BORROW
        if plan.group and plan.action == Action.FIND:
            answered.add(plan.group)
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
        self._objects, self._subject = objects, subject
        self._variables = context.variables(objects, subject.context) if subject.context else []

    def from_each_start(self, plan: Plan) -> bool:
        if plan.action == Action.BORROW and self._objects.layout.borrowing is None:
            return False
        if plan.steps[0].kind == Kind.RECORD:
            with suppress(TornRead):
                self._copy_record(plan)
            return False
        successes = filter(None, (self._run(plan, start) for start in self._starts(plan)))
        return bool(list(islice(successes, 1 if plan.action in (Action.FIND, Action.BORROW) else MAX_MATCHES)))

    def _starts(self, plan: Plan) -> Iterator[int]:
        root = plan.steps[0]
        if root.kind == Kind.TASK:
            return iter([self._subject.task])
        if root.kind == Kind.VARIABLE:
            return (value for name, value in self._variables if matches(self._objects, name, root.text))
        frames = (
            each.frame for each in self._subject.places if each.runs(root.text) and each.is_in(plan.steps[1].text)
        )
        return islice(frames, MAX_MATCHES)

    def _run(self, plan: Plan, start: int) -> bool:
        try:
            return bool(value := self._follow(plan, 1, start)) and self._act(plan, value)
        except TornRead:
            if plan.action >= Action.FIND:  # misreading a built-in source must not lose the whole reading
                return False
            raise

    def _follow(self, plan: Plan, first: int, value: int) -> int:
        for index, step in enumerate(plan.steps[first:], first):
            if not value or (plan.action >= Action.FIND and value == self._objects.layout.none):
                return 0
            if step.kind == Kind.CALLBACK:
                callbacks = coroutines.future_callbacks(self._objects, value)
                return next(filter(None, (self._follow(plan, index + 1, each) for each in callbacks)), 0)
            value = self._take(value, step)
        return value

    def _take(self, value: int, step: Step) -> int:
        objects = self._objects
        match step.kind:
            case Kind.FILE:
                return value
            case Kind.LOCAL:
                return local_named(objects, value, step.text)
            case Kind.CALLEE:
                return next((inner.frame for inner, outer in pairwise(self._subject.places) if outer.frame == value), 0)
            case Kind.HAVING:
                return _part(objects, value, step) and value
            case Kind.CLOSURE:
                return closure_value(objects, value, step.text)
            case Kind.WAKES:
                return coroutines.task_woken_by(objects, value)
            case Kind.SENDER:
                inner = ((task, x) for task, frames in self._running_tasks() for x in frames[:MAX_SENDING_FRAMES])
                return next((task for task, frame in inner if local_named(objects, frame, step.text) == value), 0)
            case Kind.TASK_NAME:
                return objects.word(value + objects.layout.task_name) if coroutines.is_task(objects, value) else 0
            case Kind.STR | Kind.INT:
                return value if objects.is_a(value, Flag[step.kind.name]) else 0
        return _part(objects, value, step)

    def _running_tasks(self) -> Iterator[tuple[int, list[int]]]:
        """The tasks that older threads are running, with their frames. A loop's thread is older than its pools'."""
        objects, own = self._objects, self._subject.thread_state
        for state in older_states(objects, own) if own else ():
            if task := coroutines.running_task(objects, state, context_of(objects, state)):
                yield task, list(chain_of_thread(objects, state))

    def _act(self, plan: Plan, value: int) -> bool:
        objects = self._objects
        if plan.action == Action.BORROW:
            running = (frames for task, frames in self._running_tasks() if task == value)
            frames = coroutines.task_frames(objects, value) or next(running, [])
            if places := list(places_of(objects, frames)):
                self._subject = self._subject._replace(places=places, task=value)
            return bool(places)
        if plan.action in _AWAITS:
            if (number := objects.integer(value)) is None or not 0 <= number < 2**31:
                return False
            self.number = number
            return True
        if plan.action == Action.COPY:
            self.found += Value.of(plan.key), copy_value(objects, value)
            return True
        pairs = [(plan.key, value)]
        if plan.action == Action.SPREAD:
            items = entries.items() if (entries := Entries.of(objects, value)) else ()
            pairs = [(objects.text(key, MAX_LABEL), value) for key, value in items if objects.is_a(key, Flag.STR)]
        for key, value in pairs:
            has_room = plan.action >= Action.FIND or len(self.found) < 2 * MAX_LABELS
            if has_room and (copied := scalar(objects, value, MAX_LABEL)):
                self.found += Value.of(key), copied
        return True

    def _copy_record(self, plan: Plan) -> None:
        objects, layout, block = self._objects, self._objects.layout, self._subject.pthread
        if not block or layout.record_offset is None:
            return
        if layout.record_module:  # through the dynamic thread vector, whose entries glibc makes two words
            vector, glibc = objects.word(block + 8), layout.pthread_cleanup is not None
            if objects.word(vector - 16 * glibc) < layout.record_module:
                return
            block = objects.word(vector + (8 << glibc) * layout.record_module)
        record = objects.memory.read(objects.word((block + layout.record_offset) % 2**64), _TRACE_IDS + 1)
        if record[_TRACE_IDS] == 1:
            self.found += Value.of(plan.key), Value(Tag.HEX, False, record[:_TRACE_IDS])


def _part(objects: Objects, value: int, step: Step) -> int:
    is_number, name = step.kind == Kind.NUMBER, Prefix(step.text) if step.kind == Kind.PREFIX else step.text
    if is_number and objects.is_a(value, Flag.TUPLE | Flag.LIST):
        return objects.item(value, int(step.text))
    if entries := Entries.of(objects, value):
        found = (is_number and entries.by_number(int(step.text))) or entries.by_name(name)
        if found or objects.type_of(value) == objects.layout.dict_type:
            return found
    return attribute(objects, value, name)
