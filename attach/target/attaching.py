"""Attaching to a process by its PID."""

import time
from collections.abc import Iterator
from itertools import islice

from stillframe.attach.cpython.runtime import Runtime, find_runtime
from stillframe.attach.errors import AccessDenied, AttachError, NotPython, NotReady, OutOfDescriptors
from stillframe.attach.process import diagnosis
from stillframe.attach.process.procfs import Process

_START_PATIENCE = 1.0
_MAX_NAMED_DESCENDANTS = 10


def attach_to(process: Process, nonblocking: bool) -> Runtime[Process]:
    """The process's runtime, or an error that says what stands in the way and what to do."""
    runtime = _runtime_once_started(process)
    if not nonblocking and (obstacles := diagnosis.obstacles_to_stopping(process)):
        raise AccessDenied(f"cannot attach to process {process.pid}: {diagnosis.explain(obstacles)}")
    return runtime


def obstacle_to_reading_sleepers(process: Process) -> str | None:
    """A warning for wall mode and dumps, if waits and the native frames of sleeping threads cannot be read."""
    finding = diagnosis.check_sleepers(process)
    return None if finding.verdict == "ok" else f"{finding.text}."


def open_process(pid: int) -> Process:
    try:
        return Process.containing(pid)
    except AccessDenied:
        raise denied(pid) from None


def denied(pid: int) -> AccessDenied:
    causes = diagnosis.explain(diagnosis.obstacles_to_reading(pid))
    return AccessDenied(f"no permission to read process {pid}: {causes}")


def _runtime_once_started(process: Process) -> Runtime[Process]:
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


def python_descendants(pid: int) -> Iterator[Runtime[Process]]:
    from stillframe.attach.process import family

    for child in family.descendants(pid):
        try:
            yield find_runtime(Process(child))
        except OutOfDescriptors:
            raise
        except AttachError:
            continue


def _point_to_descendants(pid: int) -> str:
    from stillframe.attach.process import family

    pids = [runtime.process.pid for runtime in islice(python_descendants(pid), _MAX_NAMED_DESCENDANTS)]
    if not pids:
        return "Give the PID of a CPython process: `pgrep -af python` lists some."
    lines = (f"\n  --pid {child}  {family.command_line(child)[:100]}" for child in pids)
    return "Use --subprocesses, or one of its Python descendants:" + "".join(lines)
