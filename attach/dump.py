"""One look at all of a target's threads, and at its suspended tasks."""

import time
from typing import NamedTuple

from attach.automatic import START_MARK
from attach.events import Batch, Finished, Frame, Lost, Sample
from attach.helper import Helper, Notify
from attach.modules import Modules
from attach.runtime import Runtime
from attach.wire import STATE_NAMES, Mode, Settings, State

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
    locals: list[dict[str, str]]  # for the first frames
    age: float | None  # seconds since its request began
    awaited_by: str | None


def dump(helper: Helper, runtime: Runtime, settings: Settings, warn: Notify) -> tuple[list[Activity], list[Activity]]:
    """The Python threads, the main one first, and the suspended tasks."""
    helper.add(runtime, Modules(runtime, greenlets=settings.tasks).news())
    settings = settings._replace(mode=Mode.WALL, once=True)
    samples = _look(helper, runtime, settings)
    suspended = [sample for sample in samples if sample.state == State.SUSPENDED]
    if dropped := sum(bool(sample.drop) for sample in suspended):
        warn(f"{dropped} of {len(suspended)} tasks are left out: they never held still")

    seen = {sample.tid: sample for sample in samples if sample.tid and not sample.drop}
    unread = {sample.tid for sample in samples if sample.tid and sample.drop}
    patience = time.monotonic() + _PATIENCE
    while unread and time.monotonic() < patience:
        time.sleep(0.002)
        again = [sample for sample in _look(helper, runtime, settings._replace(tasks=False)) if sample.tid in unread]
        seen |= {sample.tid: sample for sample in again if not sample.drop}
        unread = {sample.tid for sample in again if sample.drop}
    for tid in sorted(unread):
        from attach.diagnosis import tracer_of

        tracer = tracer_of(runtime.process, tid)
        warn(f"thread {tid} is left out: " + (f"it is traced by {tracer}" if tracer else "it never held still"))

    threads = [_activity(sample) for sample in seen.values() if sample.is_python]
    threads.sort(key=lambda thread: (thread.id != runtime.process.pid, thread.id or 0))
    tasks = [_activity(sample) for sample in suspended if not sample.drop]
    return threads, sorted(tasks, key=lambda task: (len(task.name or ""), task.name or ""))


def _activity(sample: Sample) -> Activity:
    labels, state = dict(sample.labels), State(sample.state)
    ages = [(clock() - int(labels.pop(key))) / 1e9 for key, clock in _CLOCKS.items() if key in labels]
    name = labels.pop("task_name", sample.name) if state == State.SUSPENDED else sample.name
    age, awaited_by = max(ages[0], 0) if ages else None, labels.pop("awaited_by", None)
    frames = list(sample.stack or ())
    return Activity(
        sample.tid or None, name, STATE_NAMES[state], sample.holds_gil, labels, frames, sample.locals, age, awaited_by
    )


def _look(helper: Helper, runtime: Runtime, settings: Settings) -> list[Sample]:
    helper.start(settings)
    samples: list[Sample] = []
    while True:
        for event in helper.receive(1):
            if isinstance(event, Batch):
                samples += (sample for sample in event.samples if sample.ticks)
            elif isinstance(event, Lost):
                raise runtime.process.gone()
            elif isinstance(event, Finished):
                return samples
