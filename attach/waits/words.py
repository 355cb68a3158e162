"""The labels `waits_for`, `waits_on`, `held_by` and `held_in`."""

from collections.abc import Iterable
from functools import lru_cache

from stillframe.attach.cpython.stacks import Frame, Labels, Stack, is_python
from stillframe.attach.waits.awaits import awaited_in
from stillframe.attach.waits.dispatch import is_idle
from stillframe.attach.waits.found import Holder, Kind, Wait

IDLE = "waits_for", "work"
_WORDS = {kind: kind.name.lower() for kind in Kind} | {Kind.LISTENER: "socket", Kind.UNKNOWN: "", Kind.GIL: ""}
_MAX_CACHED = 2000


def explain(frames: Iterable[Frame], wait: Wait, holder: Holder | None, is_task: bool) -> tuple[dict[str, str], bool]:
    """The labels that are known, and whether the thread or task is between two requests."""
    python = [*filter(is_python, frames)]
    idle = is_idle(python, wait)
    if idle and wait.kind != Kind.GIL:
        return dict([IDLE]), True
    # A lock that a library waits on for its socket's data is not what the task waits for.
    if is_task and wait.kind in (Kind.UNKNOWN, Kind.LOCK, Kind.TASK) and (kind := awaited_in(python)):
        wait = Wait(kind)
    elif wait.kind == Kind.LOCK and not holder and _is_in_future(python):
        wait = Wait(Kind.THREAD)
    words = {"waits_for": wait.call if wait.kind == Kind.CALL else _WORDS[wait.kind], "waits_on": wait.on}
    if holder:
        words |= {"held_by": holder.name, "held_in": holder.function}
    return {key: value for key, value in words.items() if value}, idle


def _is_in_future(frames: list[Frame]) -> bool:
    """A future's condition is only a means: another thread completes the future."""
    files = (frame.file for frame in frames if not frame.file.endswith("/threading.py"))
    return next(files, "").endswith("concurrent/futures/_base.py")


def own_labels(labels: Labels) -> Labels:
    """The labels that an idle thread or task keeps. Any others are left over from its last request."""
    return tuple(pair for pair in labels if pair[0] in ("task_name", "awaited_by"))


_explain_stack = lru_cache(_MAX_CACHED)(explain)


@lru_cache(_MAX_CACHED)
def labelled(labels: Labels, stack: Stack, wait: Wait, holder: Holder | None, is_task: bool) -> Labels:
    """A waiting sample's labels. A sleeper comes again in every batch, so they are cached."""
    words, idle = _explain_stack(stack, wait, holder, is_task)
    return *(own_labels(labels) if idle else labels), *words.items()
