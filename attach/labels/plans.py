"""Plans, which the readers run. A plan is a list of steps that leads from a thread's state to a label's value.

Three interpreters run plans, and must agree: attach/c/walk/labels.c, attach/reference/labels.py and
sampler/sources/application/labels.py. tests/attach/labels/test_interpreters.py puts one table through them all.
"""

from enum import IntEnum
from typing import NamedTuple

MAX_PATHS = 256  # of all the user's files together, with their braces expanded
FORMS = "VAR[.path] for a ContextVar, [FILE:]FUNCTION():LOCAL[.path], or module MODULE:GLOBAL[.path]"


class Kind(IntEnum):
    """What a step does with the object that it is given. docs/label-files.md describes those that a path can name."""

    NAME = 0  # its key or attribute
    NUMBER = 1  # its item or int key, or else as NAME
    PREFIX = 2  # its first key that starts with the text

    # A path starts with one of the next five.
    VARIABLE = 3  # the value of each ContextVar of this name
    FRAME = 4  # each frame of this function, innermost first; a FILE, perhaps a CALLEE, and a LOCAL follow
    MODULE = 5
    TASK = 6  # the asyncio task
    RECORD = 7  # a field of the thread's OpenTelemetry context record; nothing follows
    FILE = 8  # how the frame's file name ends; empty for any file
    CALLEE = 9  # the frame that a frame has called
    LOCAL = 10
    POSITION = 11  # in place of a LOCAL: the argument at this index

    HAVING = 12
    LACKING = 13
    FIND = 14
    ARGUMENT = 15  # only on the wire: it counts the steps of one argument, which follow it
    CLOSURE = 16
    CALLBACKS = 17
    WAKES = 18
    SENDER = 19
    CLASS = 20
    NONE = 21
    INNERMOST = 22
    MEMBER = 23
    COROUTINE = 24
    DISTINCT = 25

    # Nothing follows one of these.
    NAME_OF = 26
    GRPC_SLICE = 27
    STR = 28  # the object itself, if it is of this type
    INT = 29
    TRUE = 30  # True, whatever the object is


class Action(IntEnum):
    """What is done with the object at a path's end."""

    LABEL = 0  # it is the key's value
    SPREAD = 1  # it is a dict of labels
    COPY = 2  # it is copied for an extractor
    # The rest are for rules. In these, None ends a path quietly, and a rule whose paths all misfit is reported.
    FIND = 3  # as LABEL, from the first start that leads somewhere; later plans of its group are then skipped
    FALLBACK = 4  # as FIND, but only later fallbacks are skipped
    PREFIX = 5  # as LABEL, from every start; later prefixes of its group are then skipped
    BORROW = 6  # it is a task, and the plans that follow tasks are run again on it and its frames
    # These two give no label, and are run only for a suspended task. The first that finds an int wins.
    AWAITS_DESCRIPTOR = 7
    AWAITS_CHILD = 8  # by its PID


class Step(NamedTuple):
    text: str
    kind: Kind = Kind.NAME
    arguments: tuple[tuple["Step", ...], ...] = ()  # paths that start from the step's object


class Package(NamedTuple):
    """What a source says of the code that it reads."""

    name: str
    module: str = ""  # that a target imports if it uses the library
    distribution: str = ""  # its name for pip
    oldest: str = ""  # this and the next are the release lines between which it is tested
    newest: str = ""
    remedy: str = ""  # what to say if its rules do not fit


class Rule(NamedTuple):
    label: str
    readings: tuple[tuple[Step, ...], ...]  # best first
    format: str
    action: Action
    is_optional: bool


class Source(NamedTuple):
    package: Package
    rules: tuple[Rule, ...]
    order: int
    follows_tasks: bool


class Plan(NamedTuple):
    action: Action
    key: str
    steps: tuple[Step, ...]
    group: int = 0  # plans that give one label share a number; 0 is for a plan that always runs
    module: str = ""  # it runs only once the target has imported this
    slot: int = 0  # that module's number, counted from 1: see attach/cpython/modules.py
    follows_tasks: bool = False
    is_optional: bool = False  # its misfit is not reported
    package: Package | None = None


PROFILE_LABELS = Plan(Action.SPREAD, "", (Step("profile_labels", Kind.VARIABLE),))
