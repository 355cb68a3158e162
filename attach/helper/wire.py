"""The protocol between us and the helper process. It is private to one install, and has no version.

This module and `messages` define it, and `ci/generate_wire.py` writes the C side from them.

We send lines of text: a verb from VERBS, and then words of the form KEY=NUMBER. A verb or a key that the helper does
not know ends it with Exit.NOT_UNDERSTOOD. The heap probe reads the same lines.

The helper sends records, each a RecordHead and a body. Code objects, images, stack nodes and runs of values are
numbered from 1 in the order in which they are sent, until a RESET, and native functions from FIRST_FUNCTION. Stack 0
and run 0 are empty. A node with code 0 stands for no function, and its offset is a StandIn.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import lru_cache, partial
from typing import NamedTuple

from stillframe.attach.cpython.layout import Layout
from stillframe.attach.cpython.limits import MAX_MODULE_SLOTS
from stillframe.attach.cpython.objects import render
from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.helper.messages import I32, U8, U32, U64, Batch, Flag, Sample, ShortName, struct_of
from stillframe.attach.labels.plans import Kind, Plan, Step


class Exit(IntEnum):
    NOT_UNDERSTOOD = 64
    CANNOT_RELEASE = 70  # the kernel would not release a stopped thread; the helper's end does


class Record(IntEnum):
    CODE = 1  # a CodeHead, then three values: name, file and line table
    NODES = 2  # each a Node
    VALUES = 3  # a run of values: labels' keys and values in turn, a thread's name, locals, a wait or a holder
    THREADS_CPU = 4  # each a ThreadCpu, for the next batch
    BATCH = 5  # a Batch, then each Sample
    ROUND_END = 6  # the batches since the last one cover the same time
    RESET = 7
    IMAGE = 17  # an ImageHead, then the ELF image's first page, then its path
    FUNCTION = 18  # a FunctionHead
    # Each of the rest is the message of the same name.
    FOUND = 8
    FAILED = 9
    LOST = 10
    ENDED = 11
    NAMED = 12  # its name follows, as a value
    LAUNCHED = 13
    EXITED = 14
    FINISHED = 15
    FLUSHED = 16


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


class StandIn(IntEnum):
    TRUNCATED = 0
    COLLECTING = 1
    NATIVE_GAP = 2
    GENERATED = 3


class RecordHead(NamedTuple):
    kind: U32  # a Record
    size: U32


class ValueHead(NamedTuple):
    tag: U8  # a Tag
    cut: Flag  # the value was too long, and this is its start
    size: U32


class CodeHead(NamedTuple):
    first_line: I32
    line_format: I32


class ImageHead(NamedTuple):
    start: U64  # this and `end` are of the mapping that has its first page, in the process where it was first found
    end: U64
    inode: U64
    pid: I32


class FunctionHead(NamedTuple):
    """A native function: the range that one unwind entry covers, or else a single address."""

    start: U64  # a link-time address
    image: U32


class Node(NamedTuple):
    """A frame, on top of the stack whose number is `caller`."""

    caller: U32
    code: U32  # or, from FIRST_FUNCTION on, a native function
    offset: I32  # of the instruction, or NO_LINE


class WaitHead(NamedTuple):
    """The start of a wait's run. Values follow, whose texts together are what it waits on: see waits.found.Wait."""

    kind: U8  # a waits.found.Kind
    is_endless: Flag
    joined: I32
    call: ShortName


class HolderRun(NamedTuple):
    """The whole of a holder's run."""

    tid: I32
    labels: U32  # this and `name` are numbers of runs
    name: U32
    code: U32  # of its innermost frame, or 0
    is_collecting: Flag


class ThreadCpu(NamedTuple):
    tid: U64
    cpu: U64


NO_LINE = -(2**31)
FIRST_FUNCTION = 2**30
HEADER, VALUE_HEAD, CODE_HEAD, NODE, THREAD_CPU, BATCH_HEAD, SAMPLE = map(
    struct_of, (RecordHead, ValueHead, CodeHead, Node, ThreadCpu, Batch, Sample)
)
WAIT_HEAD, HOLDER_RUN = struct_of(WaitHead), struct_of(HolderRun)


class Settings(NamedTuple):
    """Times are in nanoseconds."""

    mode: int = Mode.CPU
    period: int = 10_000_000
    duration: int = 0  # 0: until told to finish
    max_hold: int = 10_000_000
    nonblocking: bool = False
    once: bool = False  # take one tick, at once, as for a dump
    tasks: bool = False
    locals: bool = False
    native: bool = False
    sums: bool = False  # no sample's time is wanted, so equal ones may come as one
    every: int = 1  # perf events for each sample, on average


PROCESS_KEYS = ("reader", "stack_start", "namespaced", "through_procfs")  # see `struct os_process`
EVENT_KEYS = ("type", "config", "address", "user_only", "is_quiet", "is_known")  # each is sent as event_KEY
LAYOUT_KEYS = (*Layout.__annotations__, *(f"module_{slot + 1}" for slot in range(MAX_MODULE_SLOTS)))
_LAYOUT_KEY_SET = frozenset(LAYOUT_KEYS)
_FACT_KEYS = ("forget_greenlets", "greenlet_page", *(f"event_{key}" for key in EVENT_KEYS), *LAYOUT_KEYS)
VERBS: dict[str, tuple[str, ...]] = {
    "plan": (),  # a label plan: see plan_command
    "forget_copies": (),  # drop the plans of Action.COPY, which are sent after all others
    "short_lived": (),  # for the probe: the code points of a label key that its totals go without
    "follow": (),  # watch every descendant of a watched process too
    "endings": (),  # send ENDED for each Python process
    "watch": ("pid", "descendant"),  # count a process's CPU time, until a batch is its last
    "target": ("pid", *PROCESS_KEYS, *_FACT_KEYS),  # give a watched process its layout, and sample it until it is LOST
    "update": ("pid", *_FACT_KEYS),  # more facts about it
    "lose": ("pid",),  # forget its layout
    "start": Settings._fields,
    "period": ("period",),  # from the next batch on
    "flush": (),  # send the descendants and the samples so far, then FLUSHED
    "finish": (),  # send what is left, then FINISHED, and leave the targets alone until `start`
    "signal": ("signal",),  # send it to the launched command
    "quit": (),
}


def command(verb: str, more: Iterable[tuple[str, int]] = (), /, **arguments: int) -> str:
    return " ".join([verb, *(f"{key}={int(value)}" for key, value in (*arguments.items(), *more))])


def _words(steps: Iterable[Step]) -> Iterator[str]:
    """A word is a step's kind, a number and its code points. A step with arguments counts the words of them all."""
    for text, kind, arguments in steps:
        inner: list[str] = []
        for argument in arguments:
            words = [*_words(argument)]
            inner += f"{Kind.ARGUMENT:d},{len(words)}", *words
        yield _word(text, kind, len(inner))
        yield from inner


@lru_cache(1024)
def _word(text: str, kind: Kind, count: int) -> str:
    number = int(text) if kind in (Kind.NUMBER, Kind.GRPC_SLICE, Kind.POSITION) else count
    return ",".join(map(str, (int(kind), number, *map(ord, text))))


def plan_command(plan: Plan) -> str:
    """The first step only carries the label's key."""
    head = f"plan {plan.action:d} {plan.group} {plan.slot} {plan.follows_tasks:d} {plan.is_optional:d}"
    return " ".join((head, *_words((Step(plan.key), *plan.steps))))


def target_command(runtime: Runtime, news: Iterable[tuple[str, int]] = ()) -> str:
    layout = ((key, value) for key, value in vars(runtime.layout).items() if key in _LAYOUT_KEY_SET)
    return command(
        "target",
        [*layout, *news],
        pid=runtime.process.pid,
        reader=runtime.process.living_thread(),
        stack_start=runtime.stack_start,
        namespaced=runtime.namespaced,
        through_procfs=runtime.through_procfs,
    )
