"""A megabyte behind each kind of reference. It says which path should lead to each, and some objects' true sizes."""

import array
import asyncio
import collections
import contextvars
import functools
import io
import json
import logging.handlers
import queue
import sys
import threading
import types
import weakref

from weighing import say

PATHS, SIZES = [], {}


def at(path):
    """`*` stands for any steps."""
    PATHS.append(path if path[0] == "[" or path.startswith("json") else f"__main__ {path}")
    return bytes(1_000_000 + len(PATHS))


class Order:
    def __init__(self, items):
        self.number, self.items = 1, items


class Slotted:
    __slots__ = ("__dict__", "first")


class Derived(Slotted):
    __slots__ = ("second",)


class Named(str):
    pass


class Counted(int):
    pass


class Rows(list):
    pass


class Registry:
    entries = (at("Registry entries [items] bytes"),)

    def method(self):
        pass


def unnamed_class():
    return type("Hidden", (), {"table": at("[classes] Hidden table")})()


def closure(seen):
    return lambda: seen


def default(memo=[at("default __defaults__ [items] list [items] bytes")]):  # noqa: B006, B008
    pass


@functools.lru_cache(8)
def bounded(key):
    return at("bounded [cache] [values] bytes")


@functools.cache
def unbounded(key):
    return at("unbounded [cache] [values] bytes")


def produce():
    rows = at("generator *produce() rows")
    yield
    yield rows


def fail():
    payload = at("error * fail() payload")
    raise ValueError(len(payload))


def caught():
    try:
        fail()
    except ValueError as error:
        return error


def python_lru_cache():
    """functools has a version in Python, for when its C module is missing."""
    namespace, sys.modules["_functools"] = {"__name__": "plain"}, None
    with open(functools.__file__) as file:
        exec(file.read(), namespace)
    del sys.modules["_functools"]
    return namespace["lru_cache"](8)


orders = {"secret": Order([at("orders [values] Order items [items] bytes")])}
keyed = {at("keyed [keys] bytes"): None}
members = {at("members [items] bytes"), "gone"}
members.remove("gone")
frozen = frozenset([at("frozen [items] bytes")])
recent = collections.deque([*range(200), at("recent [items] bytes")], 150)
ordered = collections.OrderedDict(secret=at("ordered [values] bytes"))
grouped = collections.defaultdict(list, secret=[at("grouped [values] list [items] bytes")])
rows = Rows([at("rows [items] bytes")])
rows.extra = at("rows extra")
slotted = Derived()
slotted.first, slotted.second, slotted.third = at("slotted first"), at("slotted second"), at("slotted third")
inspected = Order(at("inspected items"))
vars(inspected)
text, number = Named("secret"), Counted(1 << 100)
text.note, number.note = at("text note"), at("number note")
namespace = types.SimpleNamespace(größe=at("namespace größe"))
data = Order(None)
vars(data)["a secret"] = at("data [values] bytes")
instance = unnamed_class()
remembering = closure(at("remembering [closure] seen"))
bound = Registry().method
bound.__self__.state = at("bound __self__ state")
built_in = [at("built_in * list [items] bytes")].append
partial = functools.partial(print, at("partial args [items] bytes"))
bounded(1), unbounded(1)
in_python = python_lru_cache()(lambda key: at("in_python [closure] * list [items] bytes"))
in_python(1)
generator = produce()
next(generator)
error = caught()
local = threading.local()
local.session = at("local [threads] session")
variable = contextvars.ContextVar("tenant")
context = contextvars.Context()
context.run(lambda: [contextvars.ContextVar(f"other{each}").set(1) for each in range(100)])
context.run(variable.set, at("context tenant"))
context.run(variable.get)
current = contextvars.ContextVar("current")
simple, ordinary = queue.SimpleQueue(), queue.Queue()
simple.put(at("simple * [items] bytes"))
ordinary.put(at("ordinary queue [items] bytes"))
view = memoryview(at("view * bytes"))
stream = io.BytesIO(at("stream bytes"))
iterator = iter([at("iterator list [items] bytes")])
logging.getLogger().addHandler(logging.handlers.BufferingHandler(10))
logging.warning(at("PLACE"))
PATHS[-1] = "logging root handlers [items] BufferingHandler buffer [items] LogRecord msg"

# A weak reference holds nothing, however short its path.
strong = [[[Order(at("strong [items] list [items] Order items"))]]]
weak, proxy = weakref.ref(strong[0][0][0]), weakref.proxy(strong[0][0][0])
# The shortest path wins, and then the module that was imported first.
long_way, short_way = [[at("short_way [items] bytes")]], []
short_way.append(long_way[0][0])
json.TABLE = imported = at("json TABLE")

head = None
for _ in range(2000):
    head = Order(head or at("head items items"))
nested = at("nested [values] dict [values] bytes")
for each in range(1000):
    nested = {each: nested}

SIZED = {
    "a_bytearray": bytearray(300_001),
    "an_array": array.array("d", range(50_001)),
    "ascii_text": "x" * 300_002,
    "wide_text": "€" * 300_003,
    "widest_text": "🙂" * 300_004,
    "a_number": 1 << 3_000_000,
    "a_list": [None] * 50_005,
    "a_tuple": (None,) * 50_006,
    "a_deque": collections.deque([None] * 50_007),
    "a_set": set(range(200, -6, -1)),
    "a_dict": dict.fromkeys([*range(-5, 257), *map(chr, range(256))]),
}
SIZES.update((name, sys.getsizeof(value)) for name, value in SIZED.items())
globals().update(SIZED)
del SIZED

TASKS = set()


async def inner(payload):
    await asyncio.sleep(1000)


async def handle(path):
    await inner(at(path))


async def serve():
    TASKS.add(asyncio.ensure_future(handle("TASKS [items] _asyncio.Task handle() inner() payload")))
    asyncio.ensure_future(handle("[tasks] _asyncio.Task handle() inner() payload"))  # noqa: RUF006
    await asyncio.sleep(0)
    started.set()
    await asyncio.sleep(1000)


def work():
    backlog = at("[threads] work() backlog")
    asyncio.run(serve())
    return backlog


started = threading.Event()
threading.Thread(target=work, daemon=True).start()
started.wait()
current.set(at("[threads] *Context current"))
say(paths=PATHS, sizes=SIZES)
sys.stdin.read()
