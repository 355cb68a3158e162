"""What a helper reports, decoded. Times are nanoseconds on the monotonic clock."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from stillframe.attach.cpython.stacks import Labels, Stack

NO_CONTEXT: Mapping[str, object] = MappingProxyType({})


class Sample(NamedTuple):
    time: int
    weight: int  # what the sample of a suspended task or an event stands for
    tid: int  # 0 for a suspended task
    stack: Stack | None
    labels: Labels
    name: str | None  # of the thread or greenlet
    locals: list[dict[str, str]]  # by frame, if asked for
    ticks: int  # how many it stands for: several for a parked thread, 0 if only `hold` is of use
    hold: int
    state: int  # a wire.State
    holds_gil: bool
    role: int  # a wire.Role
    drop: int  # a wire.Drop
    context: Mapping[str, object] = NO_CONTEXT  # copies for an extractor, by path


class Batch(NamedTuple):
    """One process's samples over a stretch of time."""

    start: int
    end: int
    stalled: int  # of that time, what passed with no ticks because the helper did not run
    counted: int  # by the kernel meanwhile: its CPU time, or its events
    reaped: int  # the CPU time of its ended children, less what their own batches have had
    period: int
    pid: int
    ticks: int
    skipped_ticks: int = 0  # because holds were too long
    late_samples: int = 0  # taken when the scheduler let us, not at the tick's instant
    doublings: int = 0  # of the period, for the skipped ticks
    has_own_sigurg: bool = False  # so its events cannot be sampled
    is_last: bool = False
    name: str = ""  # the kernel's
    samples: Sequence[Sample] = ()
    threads_cpu: Mapping[int, int] = MappingProxyType({})  # of the threads that used much


class Round(NamedTuple):
    """The batches of all processes for one stretch of time."""

    batches: list[Batch]


class Found(NamedTuple):
    """A descendant."""

    pid: int
    parent: int
    has_layout: int  # its parent's


class Failed(NamedTuple):
    pid: int
    errno: int


class Lost(NamedTuple):
    """The process exited, replaced its program, or may no longer be read."""

    pid: int


class Ended(NamedTuple):
    """A Python process is over. Its last samples are yet to come."""

    pid: int
    wait_status: int | None  # None if it cannot be known


class Named(NamedTuple):
    """A thread was still starting when its first samples were sent, so they had a stand-in for its name."""

    tid: int
    stand_in: str
    name: str


class Launched(NamedTuple):
    pid: int
    errno: int


class Exited(NamedTuple):
    status: int  # as in Popen.returncode


class Finished(NamedTuple):
    time: int


class Flushed(NamedTuple):
    time: int


Message = Round | Found | Failed | Lost | Ended | Named | Launched | Exited | Finished | Flushed
