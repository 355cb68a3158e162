"""Attaching to a process by its PID, and one look at all its threads."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from attach.errors import AccessDenied, AttachError, NotPython, NotReady
from attach.events import Batch, Finished, Frame, Lost, Sample
from attach.helper import Engine, Helper, Notify
from attach.plans import Plan
from attach.procfs import Process
from attach.runtime import Runtime, find_runtime
from attach.wire import Drop, Mode, Settings, State

_START_PATIENCE = 1.0
_DUMP_PATIENCE = 2.0
_MAX_NAMED_DESCENDANTS = 10


class Thread(NamedTuple):
    id: int
    name: str | None
    state: State
    holds_gil: bool
    labels: dict[str, str]
    frames: list[Frame]  # innermost first


def attach_to(process: Process, nonblocking: bool) -> Runtime:
    """The process's runtime, or an error that says what stands in the way and what to do."""
    from attach import diagnosis

    runtime = _runtime_once_started(process)
    if not nonblocking and (obstacles := diagnosis.obstacles_to_stopping(process)):
        raise AccessDenied(f"cannot attach to process {process.pid}: {diagnosis.explain(obstacles)}")
    return runtime


def open_process(pid: int) -> Process:
    try:
        return Process.containing(pid)
    except AccessDenied:
        raise denied(pid) from None


def denied(pid: int) -> AccessDenied:
    from attach import diagnosis

    causes = diagnosis.explain(diagnosis.obstacles_to_reading(pid))
    return AccessDenied(f"no permission to read process {pid}: {causes}")


def _runtime_once_started(process: Process) -> Runtime:
    patience = time.monotonic() + _START_PATIENCE
    while True:
        try:
            return find_runtime(process)
        except AccessDenied:
            raise denied(process.pid) from None
        except NotPython as error:
            raise NotPython(f"{error} {_point_to_descendants(process.pid)}") from None
        except NotReady:
            if time.monotonic() > patience:
                raise
            time.sleep(0.02)


def _point_to_descendants(pid: int) -> str:
    from attach import family

    lines = []
    for child in family.descendants(pid):
        with suppress(AttachError):
            find_runtime(Process(child))
            lines.append(f"\n  --pid {child}  {family.command_line(child)[:100]}")
        if len(lines) == _MAX_NAMED_DESCENDANTS:
            break
    if not lines:
        return "Give the PID of a CPython process: `pgrep -af python` lists some."
    return "Use `record --subprocesses`, or one of its Python descendants:" + "".join(lines)


def dump(
    runtime: Runtime, plans: Iterable[Plan], nonblocking: bool, engine: Engine | None, warn: Notify
) -> tuple[Engine, list[Thread]]:
    """Every Python thread, each as it was at one moment, the main one first."""
    seen: dict[int, Sample] = {}
    unread: set[int] = set()
    patience = time.monotonic() + _DUMP_PATIENCE
    with Helper(engine, plans, warn) as helper:
        helper.add(runtime)
        while True:
            samples = _look(helper, runtime, nonblocking)
            seen |= {sample.tid: sample for sample in samples if not sample.drop and sample.tid not in seen}
            failed = {sample.tid for sample in samples if sample.drop != Drop.KEPT} - seen.keys()
            unread = failed & unread if unread else failed
            if not unread or time.monotonic() > patience:
                break
            time.sleep(0.002)
    for tid in sorted(unread):
        from attach.diagnosis import tracer_of

        tracer = tracer_of(runtime.process, tid)
        warn(f"thread {tid} is left out: " + (f"it is traced by {tracer}" if tracer else "it never held still"))
    threads = [
        Thread(
            tid,
            each.thread_name,
            State(each.state),
            each.holds_gil,
            dict(each.labels),
            list(each.stack or ()),
        )
        for tid, each in seen.items()
        if each.is_python
    ]
    return helper.engine, sorted(threads, key=lambda thread: (thread.id != runtime.process.pid, thread.id))


def _look(helper: Helper, runtime: Runtime, nonblocking: bool) -> list[Sample]:
    helper.start(Settings(Mode.WALL, nonblocking=nonblocking, once=True))
    samples: list[Sample] = []
    while True:
        for event in helper.receive(1):
            if isinstance(event, Batch):
                samples += (sample for sample in event.samples if sample.ticks)
            elif isinstance(event, Lost):
                raise runtime.process.gone()
            elif isinstance(event, Finished):
                return samples
