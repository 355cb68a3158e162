"""What passes between us and a helper process, whichever engine it runs. Private to one install.

We send lines of text:

    plan NAME NAME NAME...      a label's key, its variable, and the steps
    target KEY=NUMBER...        a process and its layout; it is sampled until it is LOST
    start KEY=NUMBER...         the fields of Settings
    finish                      send what is left, then FINISHED
    signal NUMBER               to the launched command

The helper sends records, each a HEADER and a body. Code objects, stack nodes and runs of values are
numbered from 1 in the order they are sent, until a RESET. Stack 0 and run 0 are empty, and code 0 is
the root of a truncated stack.
"""

from enum import IntEnum
from struct import Struct
from typing import NamedTuple

from attach.plans import Plan, Step
from attach.runtime import Runtime


class Record(IntEnum):
    CODE = 1  # CODE_HEAD, then three values: name, file, line table
    NODES = 2  # NODE...
    VALUES = 3  # values: labels' keys and values in turn, or a thread's name
    BATCH = 4  # BATCH_HEAD, then SAMPLE...
    RESET = 5
    LOST = 6  # NUMBER: the target
    LAUNCHED = 7  # NUMBER twice: the command's PID, and errno
    EXITED = 8  # NUMBER: the command's status, or its fatal signal negated
    FINISHED = 9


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


class Mode(IntEnum):
    CPU = 0
    WALL = 1
    GIL = 2


class State(IntEnum):
    RUNNING = 0
    WAITING_FOR_GIL = 1
    BLOCKED = 2


class Drop(IntEnum):
    KEPT = 0
    TORN = 1
    UNSTEADY = 2
    REFUSED = 3
    LATE = 4


HEADER = Struct("II")  # Record, size
NUMBER = Struct("i")
VALUE_HEAD = Struct("=B?I")  # Tag, whether it was cut short, size
CODE_HEAD = Struct("ii")  # first line, line format
NODE = Struct("IIi")  # caller, code, offset
BATCH_HEAD = Struct("QQqIII4x")  # start, end, CPU or -1, target, ticks, whether stops were given up
SAMPLE = Struct("QQIIIIIIB??B4x")  # the fields of attach.events.Sample


class Settings(NamedTuple):
    """Times are in nanoseconds."""

    mode: int = Mode.CPU
    period: int = 10_000_000
    duration: int = 0  # 0: until told to finish
    max_hold: int = 10_000_000
    nonblocking: bool = False
    once: bool = False  # one tick, at once


def _numbers(values: dict[str, int]) -> str:
    return " ".join(f"{key}={int(value)}" for key, value in values.items())


def _name(step: Step) -> str:
    letter = "p" if step.is_prefix else "t" if step.number is None else "n"
    return f"{letter}{step.number or 0}" + "".join(f",{ord(character)}" for character in step.text)


def plan_command(plan: Plan) -> str:
    return "plan " + " ".join(map(_name, (Step(plan.key), Step(plan.variable), *plan.steps)))


def target_command(number: int, runtime: Runtime) -> str:
    facts = {
        "id": number,
        "pid": runtime.process.pid,
        "stack_start": runtime.stack_start,
        "namespaced": runtime.namespaced,
        "through_procfs": runtime.through_procfs,
    }
    return "target " + _numbers(facts | vars(runtime.layout))


def start_command(settings: Settings) -> str:
    return "start " + _numbers(settings._asdict())


def parse_numbers(words: list[str]) -> dict[str, int]:
    return {key: int(value) for key, _, value in (word.partition("=") for word in words)}


def parse_plan(words: list[str]) -> Plan:
    steps = []
    for word in words:
        number, *points = map(int, word[1:].split(","))
        steps.append(Step("".join(map(chr, points)), number if word[0] == "n" else None, word[0] == "p"))
    return Plan(steps[0].text, steps[1].text, tuple(steps[2:]))
