"""A dump of a target's threads and suspended tasks: what one holds, and how the helper takes one."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stillframe.attach.cpython.modules import Modules
from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.cpython.stacks import Frame, Labels, is_python
from stillframe.attach.errors import AttachError, OutOfDescriptors
from stillframe.attach.helper.client import Helper, Notify
from stillframe.attach.helper.messages import Failed, Finished, Lost, Round, Sample
from stillframe.attach.helper.wire import STATE_NAMES, Mode, Role, Settings, State
from stillframe.attach.labels.planning import watched_by
from stillframe.attach.labels.plans import Plan
from stillframe.attach.labels.resolve import START_MARK
from stillframe.attach.labels.versions import warnings_of_misfits
from stillframe.attach.process.diagnosis import tracer_of
from stillframe.attach.process.procfs import Process
from stillframe.attach.process.view import ProcessView
from stillframe.attach.waits.found import Holder, Wait, blocker_of
from stillframe.attach.waits.words import explain, own_labels

_PATIENCE = 2.0
_CLOCKS = {f"{START_MARK}started": time.time_ns, f"{START_MARK}started_monotonic": time.monotonic_ns}


class Activity(NamedTuple):
    """A thread, a task or a greenlet, as it was at one moment."""

    id: int | None  # of a thread
    name: str | None
    state: str  # running, waiting for the GIL, blocked or suspended
    holds_gil: bool
    labels: dict[str, str]
    frames: list[Frame]  # innermost first
    locals: list[dict[str, str]]  # of the innermost frames; empty for those that are not Python's
    age: float | None  # seconds since its request began
    awaited_by: str | None
    waits_for: str | None = None  # this and the next three are as the labels of these names
    waits_on: str | None = None
    held_by: str | None = None
    held_in: str | None = None
    blocker: int | None = None  # the id of the thread that it waits for, or whose lock, with no timeout
    waited: float | None = None  # seconds since a blocked thread fell asleep


class Look(NamedTuple):
    """What either engine has read, and what it could not."""

    threads: list[Activity]
    tasks: list[Activity]
    unread_threads: list[int]
    unread_tasks: int


def facts_of_imports(
    runtime: Runtime[ProcessView], plans: Sequence[Plan], settings: Settings, warn: Notify
) -> list[tuple[str, int]]:
    modules = Modules(runtime, watched_by(plans), settings.tasks)
    facts = modules.news()
    for warning in modules.warnings:
        warn(warning)
    return facts


def look(
    helper: Helper, runtime: Runtime[Process], settings: Settings, warn: Notify, is_descendant: bool = False
) -> Look:
    helper.watch(runtime.process.pid, is_descendant)
    helper.set_runtime(runtime, facts_of_imports(runtime, helper.plans, settings, warn))
    settings = settings._replace(mode=Mode.WALL, once=True)
    samples = _tick(helper, runtime, settings)
    suspended = [sample for sample in samples if sample.state == State.SUSPENDED]

    seen = {sample.tid: sample for sample in samples if sample.tid and not sample.drop}
    unread = {sample.tid for sample in samples if sample.tid and sample.drop}
    patience = time.monotonic() + _PATIENCE
    while unread and time.monotonic() < patience:
        time.sleep(0.002)
        if again := _tick(helper, runtime, settings._replace(tasks=False)):  # after long holds, ticks are skipped
            seen |= {sample.tid: sample for sample in again if sample.tid in unread and not sample.drop}
            unread &= {sample.tid for sample in again if sample.drop}

    for warning in warnings_of_misfits(helper.resolver.misread(), helper.plans, [runtime]):
        warn(warning)
    threads = [_activity_of(sample) for sample in seen.values() if settings.native or sample.role != Role.NATIVE_THREAD]
    tasks = [_activity_of(sample) for sample in suspended if not sample.drop]
    return Look(threads, tasks, sorted(unread), len(suspended) - len(tasks))


def arranged(found: Look, process: ProcessView, warn: Notify) -> tuple[list[Activity], list[Activity]]:
    """Sorts the threads, with the main one first, and the suspended tasks. Warns of those that were not read."""
    if unread := found.unread_tasks:
        warn(f"{unread} of {len(found.tasks) + unread} tasks are left out: they never held still")
    for tid in found.unread_threads:
        tracer = isinstance(process, Process) and tracer_of(process, tid)
        warn(f"thread {tid} is left out: " + (f"it is traced by {tracer}" if tracer else "it never held still"))
    if found.unread_threads and not found.threads:
        raise AttachError(f"no thread of process {process.pid} could be read. Try again, or with --nonblocking.")
    named = (each if _has_python(each) else _with_kernel_name(each, process) for each in found.threads)
    threads = sorted(named, key=lambda thread: (thread.id != process.pid, thread.id or 0))
    return threads, sorted(found.tasks, key=lambda task: (len(task.name or ""), task.name or ""))


def _has_python(thread: Activity) -> bool:
    return thread.name is not None or not thread.frames or any(map(is_python, thread.frames))


def _with_kernel_name(thread: Activity, process: ProcessView) -> Activity:
    return thread._replace(name=process.thread_name(thread.id or 0))


def activity(
    tid: int,
    name: str | None,
    state: State,
    holds_gil: bool,
    found: Labels,
    frames: list[Frame],
    variables: list[dict[str, str]],
    wait: Wait | None = None,
    holder: Holder | None = None,
) -> Activity:
    words, is_idle = explain(frames, wait, holder, not tid) if wait else ({}, False)
    labels = dict(own_labels(found) if is_idle else found)
    ages = [(clock() - int(labels.pop(key))) / 1e9 for key, clock in _CLOCKS.items() if key in labels]
    name = labels.pop("task_name", name) if state == State.SUSPENDED else name
    age, awaited_by = max(ages[0], 0) if ages else None, labels.pop("awaited_by", None)
    # A thread that waits for a CPU is shown as running, since it was often stillframe's own start that displaced it.
    state = State.RUNNING if state == State.WAITING_FOR_CPU else state
    variables = list(_by_frame(variables, frames))
    plain = Activity(tid or None, name, STATE_NAMES[state], holds_gil, labels, frames, variables, age, awaited_by)
    return plain._replace(**words, blocker=blocker_of(wait, holder))  # type: ignore[arg-type]


def _by_frame(variables: list[dict[str, str]], frames: list[Frame]) -> Iterator[dict[str, str]]:
    """Takes the variables of Python's frames alone, and puts each at the index of its frame."""
    left = variables[::-1]
    for frame in frames:
        if left:
            yield left.pop() if is_python(frame) else {}


def _activity_of(sample: Sample) -> Activity:
    frames, state = list(sample.stack or ()), State(sample.state)
    waiting = sample.wait, sample.holder
    return activity(sample.tid, sample.name, state, sample.holds_gil, sample.labels, frames, sample.locals, *waiting)


def _tick(helper: Helper, runtime: Runtime[Process], settings: Settings) -> list[Sample]:
    helper.start(settings)
    samples: list[Sample] = []
    while True:
        for message in helper.receive(1):
            if isinstance(message, Round):
                samples += (sample for batch in message.batches for sample in batch.samples if sample.ticks)
            elif isinstance(message, Failed) and message.errno in OutOfDescriptors.NUMBERS:
                raise OutOfDescriptors
            elif isinstance(message, Lost | Failed):
                raise runtime.process.gone()
            elif isinstance(message, Finished):
                return samples
