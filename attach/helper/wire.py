"""What passes between us and the helper process. Private to one install.

We send lines of text:

    plan ACTION GROUP STEP...   the first step only carries the key
    follow                      watch every descendant of a watched process too
    endings                     say how each Python process has ENDED
    watch pid=N descendant=0|1  count a process's CPU time, until a batch is its last
    target pid=N KEY=NUMBER...  a watched process's layout; it is sampled until it is LOST
    update pid=N KEY=NUMBER...  more facts about it
    lose pid=N                  forget its layout
    start KEY=NUMBER...         the fields of Settings
    period NUMBER               from now on; a batch has one period
    forget_copies               drop the plans of Action.COPY, which are sent after all others
    flush                       send the descendants and the samples so far, then FLUSHED
    finish                      send what is left, then FINISHED, and leave the targets alone until `start`
    quit
    signal NUMBER               to the launched command

The helper sends records, each a HEADER and a body. Code objects, stack nodes and runs of values are
numbered from 1 in the order they are sent, until a RESET. Stack 0 and run 0 are empty, and code 0 is
the root of a truncated stack.
"""

from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import partial
from struct import Struct
from typing import NamedTuple

from stillframe.attach.cpython.objects import render
from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.labels.plans import Kind, Plan, Step


class Record(IntEnum):
    CODE = 1  # CODE_HEAD, then three values: name, file, line table
    NODES = 2  # NODE...
    VALUES = 3  # values: labels' keys and values in turn, a thread's name, or locals
    BATCH = 4  # BATCH_HEAD, then SAMPLE...
    RESET = 5
    LOST = 6  # NUMBER: the PID
    LAUNCHED = 7  # NUMBER twice: the command's PID, and errno
    EXITED = 8  # NUMBER: the command's status, or its fatal signal negated
    FINISHED = 9  # TIME
    FLUSHED = 10  # TIME: every sample before it has been sent, and no later one
    THREADS_CPU = 11  # THREAD_CPU...: of the next batch's busiest threads
    ROUND_END = 12  # the batches since the last one cover the same time
    FOUND = 13  # NUMBER three times: a descendant, its parent, and whether it has that one's layout
    FAILED = 14  # NUMBER twice: a process that could not be watched or read, and errno
    NAMED = 15  # NAMED_HEAD, then a value: the name that has turned up for a thread
    ENDED = 16  # NUMBER twice: a Python process, and its status as wait(2) gives it, or -1 if that is unknown


class Tag(IntEnum):
    LATIN1 = 1  # a string's tag is the width of its characters
    UCS2 = 2
    UCS4 = 4
    BYTES = 5
    INT = 6  # 30-bit digits
    NEGATIVE = 7
    UUID = 8
    FLOAT = 9
    NONE = 10
    TRUE = 11
    FALSE = 12
    HEX = 13
    MARK = 14  # punctuation of ours
    COPY = 15  # values, which make up one object


class Value(NamedTuple):
    tag: int
    cut: bool
    data: bytes

    @classmethod
    def of(cls, text: str) -> "Value":
        return cls(Tag.UCS4, False, text.encode("utf-32-le", "surrogatepass"))

    def encode(self) -> bytes:
        return VALUE_HEAD.pack(self.tag, self.cut, len(self.data)) + self.data

    @property
    def text(self) -> str:
        return renderer(self.tag)(self.data, self.cut)


_Renderer = Callable[[bytes, bool], str]
_RENDERERS: dict[int, _Renderer] = {
    **{width: partial(render.text, width) for width in (1, 2, 4)},
    Tag.BYTES: render.binary,
    Tag.INT: lambda data, _: str(render.magnitude(data)),
    Tag.NEGATIVE: lambda data, _: str(-render.magnitude(data)),
    Tag.UUID: lambda data, _: render.uuid(render.magnitude(data)),
    Tag.FLOAT: lambda data, _: render.real(data),
    Tag.NONE: lambda *_: "None",
    Tag.TRUE: lambda *_: "True",
    Tag.FALSE: lambda *_: "False",
    Tag.HEX: lambda data, _: data.hex(),
    Tag.MARK: lambda data, _: data.decode(),
    Tag.COPY: lambda *_: "",
}
renderer = _RENDERERS.__getitem__  # by tag: from a value's bytes, and whether they were cut, to its text


class Mode(IntEnum):
    CPU = 0
    WALL = 1
    GIL = 2
    EVENTS = 3


class State(IntEnum):
    RUNNING = 0  # on a CPU
    WAITING_FOR_GIL = 1
    BLOCKED = 2
    SUSPENDED = 3  # a task or a greenlet, not a thread
    WAITING_FOR_CPU = 4


STATE_NAMES = ("running", "waiting for the GIL", "blocked", "suspended", "waiting for a CPU")


class Role(IntEnum):
    """What a sampled thread is. That matters where it has no frames."""

    PYTHON_THREAD = 0
    NATIVE_THREAD = 1  # it has no thread state
    SHUTTING_DOWN = 2  # the main thread, once the interpreter finalizes
    UNREAD = 3  # of a process whose layout the helper does not have


class Drop(IntEnum):
    KEPT = 0
    TORN = 1
    UNSTEADY = 2
    REFUSED = 3
    LATE = 4
    MOVED = 5
    OUT_OF_REACH = 6
    REPLACED = 7


HEADER = Struct("II")  # Record, size
NUMBER = Struct("i")
TIME = Struct("Q")
VALUE_HEAD = Struct("=B?I")  # Tag, whether it was cut short, size
CODE_HEAD = Struct("ii")  # first line, line format
NODE = Struct("IIi")  # caller, code, offset
NO_LINE = -(2**31)  # as an offset
NAMED_HEAD = Struct("=i16s")  # the thread, and the name that its samples have had so far
THREAD_CPU = Struct("QQ")  # thread, time
BATCH_HEAD = Struct("6Q4IB??5x16s")  # the fields of attach.events.Batch, up to its name
SAMPLE = Struct("QQIIIIIIIB?BB")  # the fields of attach.events.Sample


class Settings(NamedTuple):
    """Times are in nanoseconds."""

    mode: int = Mode.CPU
    period: int = 10_000_000
    duration: int = 0  # 0: until told to finish
    max_hold: int = 10_000_000
    nonblocking: bool = False
    once: bool = False  # one tick, at once
    tasks: bool = False
    locals: bool = False
    sums: bool = False  # no sample's time is wanted, so equal ones may come as one
    every: int = 1  # events for each sample, on average


def _numbers(values: Iterable[tuple[str, int]]) -> str:
    return " ".join(f"{key}={int(value)}" for key, value in values)


def _step(step: Step) -> str:
    number = int(step.text) if step.kind == Kind.NUMBER else 0
    return ",".join(str(int(each)) for each in (step.kind, step.optional, number, *map(ord, step.text)))


def plan_command(plan: Plan) -> str:
    return f"plan {plan.action:d} {plan.group} " + " ".join(map(_step, (Step(plan.key), *plan.steps)))


def update_command(pid: int, facts: Iterable[tuple[str, int]]) -> str:
    return f"update pid={pid} {_numbers(facts)}"


def target_command(runtime: Runtime, news: Iterable[tuple[str, int]] = ()) -> str:
    facts = {
        "pid": runtime.process.pid,
        "reader": runtime.process.living_thread(),
        "stack_start": runtime.stack_start,
        "namespaced": runtime.namespaced,
        "through_procfs": runtime.through_procfs,
    }
    return "target " + _numbers([*(facts | vars(runtime.layout)).items(), *news])


def start_command(settings: Settings) -> str:
    return "start " + _numbers(settings._asdict().items())
