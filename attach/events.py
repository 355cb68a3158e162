"""What a helper reports, decoded. Times are nanoseconds on the monotonic clock."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

Labels = tuple[tuple[str, str], ...]
NO_CONTEXT: Mapping[str, object] = MappingProxyType({})


class Frame(NamedTuple):
    function: str
    file: str = ""
    line: int = 0
    first_line: int = 0  # of the function


TRUNCATED = Frame("[truncated]")


class Stack:
    """A frame and its callers. Stacks share their callers, and compare by identity."""

    __slots__ = ("caller", "frame")

    def __init__(self, frame: Frame, caller: "Stack | None") -> None:
        self.frame = frame
        self.caller = caller

    def __iter__(self) -> Iterator[Frame]:
        """Innermost first."""
        stack: Stack | None = self
        while stack:
            yield stack.frame
            stack = stack.caller


class Sample(NamedTuple):
    time: int
    runtime: int  # the thread's CPU time so far; for a suspended task or an event, what the sample stands for
    tid: int  # 0 for a suspended task
    stack: Stack | None
    labels: Labels
    name: str | None  # of the thread or greenlet
    locals: list[dict[str, str]]  # by frame, if asked for
    ticks: int  # how many it stands for: several for a parked thread, 0 if only `hold` is of use
    hold: int
    state: int  # a wire.State
    holds_gil: bool
    is_python: bool
    drop: int  # a wire.Drop
    context: Mapping[str, object] = NO_CONTEXT  # copies for an extractor, by path


class Batch(NamedTuple):
    target: int
    start: int
    end: int
    ticks: int
    cpu: int | None  # that the whole process used meanwhile, or its events; unknown once it is gone
    stops_given_up: bool
    samples: list[Sample]


class Lost(NamedTuple):
    """The target exited, replaced its program, or may no longer be read."""

    target: int


class Launched(NamedTuple):
    pid: int
    errno: int


class Exited(NamedTuple):
    status: int  # as in Popen.returncode


class Finished(NamedTuple):
    time: int


class Flushed(NamedTuple):
    time: int


Event = Batch | Lost | Launched | Exited | Finished | Flushed
