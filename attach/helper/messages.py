"""What the helper reports. Times are nanoseconds on the monotonic clock.

A field whose type is annotated with a `struct` code is on the wire, in the order given here. `ci/generate_wire.py`
declares the same structs for the C.
"""

from collections.abc import Mapping, Sequence
from struct import Struct
from types import MappingProxyType
from typing import Annotated, NamedTuple

from stillframe.attach.cpython.stacks import Labels, Stack
from stillframe.attach.waits.found import Holder, Wait

U8 = Annotated[int, "B"]
U32 = Annotated[int, "I"]
U64 = Annotated[int, "Q"]
I32 = Annotated[int, "i"]
Flag = Annotated[bool, "?"]
ShortName = Annotated[str, "16s"]
NO_CONTEXT: Mapping[str, object] = MappingProxyType({})


def wire_fields(message: type) -> dict[str, str]:
    """The `struct` code of each field that is on the wire."""
    return {
        name: hint.__metadata__[0] for name, hint in message.__annotations__.items() if hasattr(hint, "__metadata__")
    }


def struct_of(message: type) -> Struct:
    return Struct("=" + "".join(wire_fields(message).values()))


class Sample(NamedTuple):
    """On the wire, its stack and the five fields after it are the numbers under which they were sent earlier."""

    time: U64
    duration: U64  # the time that it stands for, if it is of a suspended task
    events: U64  # the perf events that it stands for, if those are sampled
    tid: U32  # 0 for a suspended task
    stack: Annotated[Stack | None, "I"]
    labels: Annotated[Labels, "I"]
    name: Annotated[str | None, "I"]  # of the thread or greenlet
    locals: Annotated[list[dict[str, str]], "I"]  # by frame, if asked for
    wait: Annotated[Wait | None, "I"]  # in wall mode, of a thread that is blocked or waits for the GIL, or of a task
    holder: Annotated[Holder | None, "I"]  # of the GIL or the lock that it waits for
    ticks: U32  # how many it stands for: several for a thread that has not run, and 0 if it only reports a hold
    hold: U32  # for how long we kept the thread from running
    state: U8  # a wire.State
    holds_gil: Flag
    role: U8  # a wire.Role
    drop: U8  # a wire.Drop
    collection: U32 = 0  # the same in all samples of one garbage collection; 0 outside of one, and in gc.callbacks
    step: U32 = 0  # in wall mode, the same in all samples of one step of an event loop; 0 outside of one
    seen_at: U64 = 0  # in a step or a collection, the start of the last tick that found the thread as it was read
    context: Mapping[str, object] = NO_CONTEXT  # copies for an extractor, by path


class Batch(NamedTuple):
    """One process's samples over a stretch of time."""

    start: U64
    end: U64
    stalled: U64  # how much of that time passed with no ticks, because the helper did not run
    cpu: U64  # the CPU time that the kernel has counted meanwhile, unless perf events are sampled
    events: U64  # the perf events that it has counted, if they are
    reaped: U64  # the CPU time of its ended children, less what their own batches have reported
    period: U64
    pid: U32
    ticks: U32
    skipped_ticks: U32 = 0  # because holds were too long
    late_samples: U32 = 0  # taken when the scheduler let us in, not at the tick's instant
    doublings: U8 = 0  # how often the period was doubled to skip those ticks
    has_own_sigurg: Flag = False  # it handles SIGURG, so its perf events cannot be sampled
    is_last: Flag = False
    name: ShortName = ""  # the kernel's name for the process
    samples: Sequence[Sample] = ()
    threads_cpu: Mapping[int, int] = MappingProxyType({})  # the CPU time of its busiest threads


class Round(NamedTuple):
    """The batches of all processes for one stretch of time."""

    batches: list[Batch]


class Found(NamedTuple):
    """The helper has found a descendant, and watches it."""

    pid: I32
    parent: I32
    has_layout: Flag  # it is a fork, and is sampled with its parent's layout


class Failed(NamedTuple):
    """The process could not be watched or read."""

    pid: I32
    errno: I32


class Lost(NamedTuple):
    """The process exited, replaced its program, or may no longer be read."""

    pid: I32


class Ended(NamedTuple):
    """A Python process is over. Its last samples are yet to come."""

    pid: I32
    wait_status: Annotated[int | None, "i"]  # None, or -1 on the wire, if it cannot be known


class Named(NamedTuple):
    """A thread was still starting when its first samples were sent, so they had a placeholder for its name."""

    tid: I32
    placeholder: ShortName
    name: str


class Launched(NamedTuple):
    pid: I32
    errno: I32  # if the command could not be started


class Exited(NamedTuple):
    """The launched command has ended."""

    status: I32  # as in Popen.returncode


class Finished(NamedTuple):
    time: U64


class Flushed(NamedTuple):
    time: U64  # every sample before it has been sent, and no later one


Message = Round | Found | Failed | Lost | Ended | Named | Launched | Exited | Finished | Flushed
