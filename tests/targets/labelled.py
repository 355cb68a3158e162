"""Parks threads under every kind of context. A line on stdin changes a dict in place."""

import collections
import contextvars
import dataclasses
import enum
import sys
import threading
import types
import typing
import uuid

labels = contextvars.ContextVar("profile_labels")
twin = contextvars.ContextVar("profile_labels")
request = contextvars.ContextVar("app.request")
crowd = [contextvars.ContextVar(f"other{i}") for i in range(300)]
ready = threading.Semaphore(0)


class Colour(str, enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 3


class Trap:
    def __str__(self):
        sys.exit("called")

    __repr__ = __str__


class Plain:
    default = "from the class"

    def __init__(self, name):
        self.first = 1
        self.name = name

    @property
    def computed(self):
        sys.exit("called")


class Base:
    __slots__ = ("name", "unset")


class Slotted(Base):
    __slots__ = ("own",)


@dataclasses.dataclass
class Data:
    name: str


class Named(typing.NamedTuple):
    first: int
    name: str


class TupleWithDict(tuple):
    pass


class DictWithAttributes(dict):
    pass


class Error(Exception):
    pass


def with_name(value, name):
    value.name = name
    return value


def crowded():
    value = Plain("crowded")
    for i in range(60):  # more than an instance keeps inline
        setattr(value, f"a{i}", i)
    return value


materialized = Plain("materialized")
vars(materialized)
changing = {"step": "first", "gone": 1}
instances = {
    "plain": Plain("plain"),
    "materialized": materialized,
    "crowded": crowded(),
    "slotted": with_name(Slotted(), "slotted"),
    "dataclass": Data("dataclass"),
    "namedtuple": Named(1, "namedtuple"),
    "namespace": types.SimpleNamespace(name="namespace"),
    "tuple": with_name(TupleWithDict((1, 2, 3)), "tuple"),
    "dict": with_name(DictWithAttributes(other=1), "dict"),
    "ordered": collections.OrderedDict(name="ordered"),
    "exception": with_name(Error(), "exception"),
    "module": with_name(types.ModuleType("m"), "module"),
}
scalars = {
    "str": "acme",
    "empty": "",
    "latin": "größe",
    "wide": "计算",
    "astral": "🔥",
    "surrogates": "\ud83d\udd25",
    "long": "x" * 100_000,
    "zero": 0,
    "negative": -5,
    "big": 2**128 + 1,
    "true": True,
    "false": False,
    "float": 0.1,
    "bytes": b"caf\xc3\xa9\xff",
    "none": None,
    "uuid": uuid.UUID("12345678-1234-5678-1234-567812345678"),
    "str enum": Colour.RED,
    "int enum": Level.HIGH,
    "huge": 10**1000,
    "object": Trap(),
    "list": [1],
    7: "a key that is no string",
}
paths = {
    "list": ["a", "b", "c"],
    "by number": {**{n * 8: n for n in range(50)}, -1: "minus one"},
    "http.route": "/items/{id}",
    "span-1a2b": ("trace", 42),
    "7": "text key",
}
cases = {
    "none": [],
    "scalars": [(labels, scalars)],
    "changing": [(labels, changing)],
    "split dict": [(labels, vars(Plain("split")))],
    "not a dict": [(labels, "text")],
    "two variables": [(labels, {"one": 1}), (twin, {"two": 2})],
    "crowd": [*((each, 1) for each in crowd), (labels, {"found": "yes"})],
    "many": [(labels, {f"k{i}": i for i in range(200)})],
    "paths": [(request, paths), (labels, {"route": "loses", "kept": "yes"})],
    **{f"instance {kind}": [(request, value)] for kind, value in instances.items()},
}


def park(settings):
    for variable, value in settings:
        variable.set(value)
    ready.release()
    threading.Event().wait()


for name, settings in cases.items():
    threading.Thread(target=park, args=(settings,), name=name, daemon=True).start()
    ready.acquire()
print("{}", flush=True)
for _ in sys.stdin:
    del changing["gone"]
    changing.update({"step": "second", **{f"new{i}": i for i in range(20)}})
    print("{}", flush=True)
