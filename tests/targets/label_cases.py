"""One table of label cases. A thread parks in each, after reading its own labels as an application's event would.

Prints the cases' paths, their expected labels, the labels read inside, and any of our code that this reading ran.
"""

import asyncio
import collections
import contextvars
import enum
import functools
import json
import re
import sys
import threading
import traceback
import types
import uuid

sys.modules.update(
    {name: types.ModuleType(name) for name in ("flask", "starlette", "django", "litestar", "tornado.web")}
)
reading, ran = threading.local(), []
parked = threading.Semaphore(0)
paths, expected, inside = [], {}, {}
NOTHING = None

if sys.version_info >= (3, 11):
    from stillframe import EventProfile
    from stillframe.attach.labels.planning import compile_label
    from stillframe.sampler.sources.application.labels import own_labels

    events = EventProfile("cases")


def park(name, path=None):
    if sys.version_info >= (3, 11):
        plans = compile_label("found", path) if path else []
        names = {plan.steps[0].text for plan in plans}
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
        reading.case = name
        try:
            events.event()
            inside[name] = dict(own_labels(frames, plans, names) if path else own_labels(frames))
        except Exception as error:
            inside[name] = repr(error)
        reading.case = None
    threading.current_thread().name = name
    parked.release()
    threading.Event().wait()


def case(name, labels, run, *settings):
    """`run` gets a function that parks. Each setting is a ContextVar's name and its value."""

    def main():
        for variable, value in settings:
            contextvars.ContextVar(variable).set(value)
        run(functools.partial(park, name))

    assert name not in expected
    expected[name] = labels
    threading.Thread(target=main, daemon=True).start()
    assert parked.acquire(timeout=60), name


def path(name, value, steps, text):
    paths.append(whole := f"variable{len(paths)}{steps}")
    variable = whole[: len(whole) - len(steps)]
    case(name, {} if text is NOTHING else {"found": text}, lambda park: park(whole), (variable, value))


def given(name, labels, *values):
    case(name, labels, lambda park: park(), *(("profile_labels", value) for value in values))


def route(name, endpoint, run, *settings):
    case(name, {} if endpoint is NOTHING else {"endpoint": endpoint}, run, *settings)


# Hostile objects: each works as usual, but notes any method that is called while a case's labels are being read.


def note(what):
    if getattr(reading, "case", None):
        ran.append([reading.case, what])


def noting(base, method):
    def override(*arguments, **options):
        note(f"{base.__name__}.{method}")
        return getattr(base, method)(*arguments, **options)

    return override


METHODS = """
    __getattribute__ __getitem__ __iter__ __len__ __bool__ __contains__ __str__ __repr__ __format__ __eq__ __ne__
    __hash__ __int__ __index__ __lt__ __ge__ __gt__ __add__ __instancecheck__ __subclasscheck__ __setitem__
    get items keys values copy decode startswith endswith bit_length get_coro
"""


def overrides(base):
    return {name: noting(base, name) for name in METHODS.split() if any(vars(x).get(name) for x in base.__mro__)}


def trap(what, value="from a property"):
    return property(lambda self: note(what) or value)


Meta = type("Meta", (type,), overrides(type))


def hostile(base, name="Hostile", **more):
    def missing(self, key):
        note("__getattr__ or __missing__")
        raise (KeyError if issubclass(base, dict) else AttributeError)(key)

    members = {**overrides(base), "__getattr__": missing, "__missing__": missing, "__class__": trap("__class__", base)}
    return Meta(name, (base,), {**members, **more})


def having(value, **attributes):
    for name, each in attributes.items():
        object.__setattr__(value, name, each)
    return value


Str, Int, Bytes, Float, Dict, List, Tuple, Object = map(hostile, (str, int, bytes, float, dict, list, tuple, object))
Namespace = types.SimpleNamespace


class Collides:
    """A key with the hash of "name", so that a lookup of that name calls its __eq__."""

    def __hash__(self):
        return hash("name")

    def __eq__(self, other):
        note("__eq__ of a key")
        return False


class Descriptor:
    def __get__(self, instance, owner):
        note("__get__")
        return "from a descriptor"


class Plain:
    default = "from the class"
    computed = trap("property")
    described = Descriptor()
    cached = functools.cached_property(lambda self: note("cached_property") or "computed")

    def method(self):
        pass


class Slotted:
    __slots__ = ("name", "unset")


class Colour(str, enum.Enum):
    RED = "red"


class Level(int, enum.Enum):
    HIGH = 3


Pair = collections.namedtuple("Pair", "first name")
shadowed, colliding = Plain(), Plain()
vars(shadowed)["computed"] = "stored"
vars(colliding).update({Collides(): 1, "name": "x"})
ID = "12345678-1234-5678-1234-567812345678"

for kind, (value, text) in {
    "str": ("计算🔥", "计算🔥"),
    "empty str": ("", ""),
    "longest str": ("x" * 512, "x" * 512),
    "long str": ("x" * 513, "x" * 512 + "…"),
    "int": (-(2**128), str(-(2**128))),
    "largest int": (2**960 - 1, str(2**960 - 1)),
    "huge int": (2**960, NOTHING),
    "bool": (True, "True"),
    "float": (0.1, "0.1"),
    "None": (None, "None"),
    "bytes": (b"caf\xc3\xa9\xff", "café\\xff"),
    "long bytes": ("é".encode() * 300, "é" * 256 + "…"),
    "UUID": (uuid.UUID(ID), ID),
    "str enum": (Colour.RED, "red"),
    "int enum": (Level.HIGH, "3"),
    "list": ([1], NOTHING),
    "hostile str": (Str("x" * 600), "x" * 512 + "…"),
    "hostile int": (Int(7), "7"),
    "hostile bytes": (Bytes(b"abc"), "abc"),
    "hostile float": (Float(0.5), NOTHING),
    "hostile object": (Object(), NOTHING),
    "object that claims to be a str": (hostile(object, __class__=trap("__class__", str))(), NOTHING),
    "hostile UUID": (having(hostile(object, Str("UUID"))(), int=Int(uuid.UUID(ID).int)), ID),
    "UUID with a property": (hostile(object, "UUID", int=trap("int", 1))(), NOTHING),
    "negative UUID": (having(hostile(object, "UUID")(), int=-1), NOTHING),
}.items():
    path(f"{kind} at a path's end", value, "", text)
    given(f"{kind} in profile_labels", {} if text is NOTHING else {"key": text}, {"key": value})

path("key", {"name": "x"}, ".name", "x")
path("key with dots", {"http.route": "x"}, '["http.route"]', "x")
path("missing key", {"other": "x"}, ".name", NOTHING)
path("key past the limit", {**dict.fromkeys(map(str, range(1024))), "name": "x"}, ".name", NOTHING)
path("int key", {**dict.fromkeys(range(2000)), 2000: "x"}, "[2000]", "x")
path("digits as a str key", {"7": "x"}, ".7", "x")
path("float key", {7.0: "x"}, ".7", NOTHING)
path("prefix", {7: 0, "spam": 0, "span-1": "x", "span-2": 0}, ".span-*", "x")
path("prefix of an attribute", Namespace(span_1="x"), ".span_*", "x")
path("item", ["a", ("b", "c")], "[1][-1]", "c")
path("item past the end", ["a"], "[1]", NOTHING)
path("item before the start", ["a"], "[-2]", NOTHING)
path("item of a str", "abc", "[0]", NOTHING)
path("item of a deque", collections.deque("abc"), "[0]", NOTHING)
path("attribute", having(Plain(), name="x"), ".name", "x")
path("attribute of None", None, ".name", NOTHING)
path("class attribute", Plain(), ".default", "from the class")
path("attribute of a class", Plain, ".default", "from the class")
path("attribute of a built-in class", int, ".name", NOTHING)
path("attribute of a module", having(types.ModuleType("m"), name="x"), ".name", "x")
path("attribute of an exception", having(ValueError(), name="x"), ".name", "x")
path("attribute of a dict", having(Dict(), name="x"), ".name", "x")
path("slot", having(Slotted(), name="x"), ".name", "x")
path("empty slot", Slotted(), ".unset", NOTHING)
path("namedtuple", Pair(1, "x"), ".name", "x")
path("member of a C type", having(Plain(), name="x").method, ".__self__.name", "x")
path("member of a partial", functools.partial(print, "x"), ".args.0", "x")
path("getter of a C type", print, ".__name__", NOTHING)
path("property", Plain(), ".computed", NOTHING)
path("stored value under a property", shadowed, ".computed", "stored")
path("descriptor", Plain(), ".described", NOTHING)
path("cached_property", Plain(), ".cached", NOTHING)
path("defaultdict", collections.defaultdict(lambda: note("default_factory") or "x"), ".name", NOTHING)
path("UserDict", collections.UserDict(name="x"), ".data.name", "x")
path("mapping that is no dict", collections.UserDict(name="x"), ".name", NOTHING)
path("hostile attribute", having(Object(), name="x"), ".name", "x")
path("hostile missing attribute", Object(), ".name", NOTHING)
path("hostile class", hostile(object, default="x"), ".default", "x")
path("hostile __dict__", having(hostile(object, __dict__=trap("__dict__", {}))(), name="x"), ".name", "x")
path("hostile dict", Dict(name="x"), ".name", "x")
path("hostile dict's missing key", Dict(), ".name", NOTHING)
path("hostile dict's prefix", Dict({Str("span-1"): "x"}), ".span-*", "x")
path("hostile list", List([Tuple(["x"])]), "[0][0]", "x")
path("hostile str key", {Str("name"): "x"}, ".name", "x")
path("hostile int key", {Int(7): "x"}, "[7]", "x")
path("colliding key", {Collides(): 1, "name": "x"}, ".name", "x")
path("colliding attribute", colliding, ".name", "x")

given("not a dict", {}, "text")
given("hostile profile_labels", {"key": "x"}, Dict({Collides(): 1, Str("key"): "x"}))
given("keys that are left out", {"key": "x"}, {"": "empty", 7: "a number", b"bytes": 1, "key": "x"})
given("long key", {"k" * 512 + "…": "x"}, {"k" * 513: "x"})
given("two variables", {"one": "1", "two": "2"}, {"one": 1}, {"two": 2})
given("too many", {f"k{i}": str(i) for i in range(64)}, {"list": [], **{f"k{i}": i for i in range(100)}})
case("hostile variable name", {"key": "x"}, lambda park: park(), (Str("profile_labels"), {"key": "x"}))


# Routes, in functions that have the names and files of the frameworks' own.


def function(file, source, kind=str):
    exec(compile(source, kind(f"/site-packages/{file}"), "exec"), names := {})
    return names.popitem()[1]


handle = function("starlette/routing.py", "def handle(self, then): then()")
await_handle = function("starlette/routing.py", "async def handle(self, then): await then")
get_response = function("django/core/handlers/base.py", "def get_response(request, then): (lambda: request, then())")
main_wrap = function("asgiref/sync.py", "def main_wrap(view, *arguments): view(*arguments)")
call_django = function("django/core/handlers/wsgi.py", "def __call__(request, then): then()")
call_starlette = function("starlette/applications.py", "def __call__(scope, then): then()")
call_router = function("litestar/_asgi/asgi_router.py", "def __call__(asgi_app, then): then()")
execute = function("tornado/web.py", "def _execute(self, then): then()")
ROUTE = having(Object(), endpoint=None, path_format="/items/{id}")
REQUEST = having(Object(), resolver_match=having(Object(), route=Str("items/<id>")))


def flask(request):
    return "flask.request_ctx", having(Object(), request=request)


def awaited(work, loop=asyncio.SelectorEventLoop):
    """The route is only in the frames of a task that waits for `work(park)`."""

    async def later(park):  # `work` may need a running loop
        await work(park)

    return lambda park: loop().run_until_complete(await_handle(ROUTE, later(park)))


async def in_task(park):
    park()


async def in_child(park, depth=1, task=asyncio.Task):
    await task(in_child(park, depth - 1, task) if depth > 1 else in_task(park), loop=asyncio.get_running_loop())


def after_suspending(park):
    """Keeps a pool's thread back until the task that sent it has got to its `await`."""
    asyncio.get_running_loop().call_soon((go := threading.Event()).set)
    return lambda: go.wait() and park()


async def through_generators(park):
    @types.coroutine
    def old_style():
        yield from await_handle(ROUTE, in_child(park)).__await__()

    async def stream():
        yield await old_style()

    async for _ in stream():
        pass


def in_class_body(park):
    class Prepares(type):
        __prepare__ = classmethod(lambda *_: Dict(self=ROUTE))

    source = "def make(Prepares, park):\n    class handle(metaclass=Prepares): park()"
    function("starlette/routing.py", source)(Prepares, park)


Task, Loop = hostile(asyncio.Task, _callbacks=trap("_callbacks", ())), hostile(asyncio.SelectorEventLoop)
RULE = having(Object(), url_rule=having(Object(), rule="/items/<id>"))
MOUNT = having(hostile(object, _base_app=trap("_base_app"))(), path="/api")
ROUTER = Namespace(
    routes=[
        MOUNT,
        Namespace(endpoint=handle, path_format="/plain"),
        *[Namespace(endpoint=main_wrap, path_format="")] * 2,
    ]
)
MOUNTED = {"endpoint": print, "route": ROUTE, "router": ROUTER, "app_root_path": ""}
PLAIN_RULE = Namespace(target=Plain, matcher=Namespace(regex=re.compile("/plain/(.*)$")))
TORNADO = Namespace(default_router=Namespace(rules=[Namespace(target=having(Object(), rules=[PLAIN_RULE]))]))

route("Flask", "/items/<id>", lambda park: park(), flask(RULE))
route("Flask with no rule", NOTHING, lambda park: park(), flask(Namespace(url_rule=None)))
route("Flask with a property", NOTHING, lambda park: park(), flask(hostile(object, url_rule=trap("url_rule"))()))
route("Flask with a number", NOTHING, lambda park: park(), flask(Namespace(url_rule=Namespace(rule=7))))
route("explicit endpoint", "mine", lambda park: park(), flask(RULE), ("profile_labels", {"endpoint": "mine"}))
route("FastAPI", "/f", lambda park: park(), ("current_context", Dict({"fastapi.request-1": Namespace(route="/f")})))
route("Flask before 2.2", "/items/<id>", lambda park: park(), ("local_storage", {"stack": [flask(RULE)[1]]}))
route("Flask with one context", "/items/<id>", lambda park: park(), ("flask.app_ctx", Namespace(_request=RULE)))
route("Starlette", "/items/{id}", lambda park: handle(ROUTE, park))
route("Starlette's mount", "/api/items/{id}", lambda park: handle(MOUNT, lambda: handle(ROUTE, park)))
route("mount with no route", NOTHING, lambda park: handle(MOUNT, park))
route("another file", NOTHING, lambda park: function("mystarlette/routing.py", "def handle(self, x): x()")(ROUTE, park))
route(
    "hostile file name",
    "/items/{id}",
    lambda park: function("starlette/routing.py", "def handle(self, then): then()", Str)(ROUTE, park),
)
unrelated = function("app.py", "def handle(self, depth, park): self(self, depth - 1, park) if depth else park()")
route("many functions of that name", "/items/{id}", lambda park: handle(ROUTE, lambda: unrelated(unrelated, 20, park)))
route("class body", NOTHING, in_class_body)
route("Django, in a cell", "/items/<id>", lambda park: get_response(REQUEST, park))
route("Django's async view", "/items/<id>", lambda park: main_wrap(lambda request: park(), REQUEST))
route("Django before routing", "[unrouted]", lambda park: call_django(Namespace(resolver_match=None), park))
route("Django with no such field", NOTHING, lambda park: call_django(Namespace(), park))
route(
    "a route wins over a fallback",
    "/items/{id}",
    lambda park: handle(ROUTE, lambda: call_django(Namespace(resolver_match=None), park)),
)
for name, endpoint, scope in (
    ("before routing", "[unrouted]", {"method": "GET"}),
    ("after the view", "/items/{id}", {"endpoint": print, "route": ROUTE}),
    ("after a mounted view", "/api/items/{id}", {**MOUNTED, "root_path": "".join(["/", "api"])}),
    ("after a view in a mount with a parameter", NOTHING, {**MOUNTED, "root_path": "/users/7"}),
    ("after the view, by its function", "/plain", {"endpoint": handle, "router": ROUTER}),
    ("after a view that has two routes", NOTHING, {"endpoint": main_wrap, "router": ROUTER}),
):
    route(f"Starlette {name}", endpoint, functools.partial(call_starlette, Dict(scope)))
route("Tornado", "/plain/(.*)", lambda park: execute(having(Plain(), application=TORNADO), park))
route(
    "Tornado with no rule", "Hostile", lambda park: execute(having(Object(), application=TORNADO, _transforms=[]), park)
)
DEFAULTING = Namespace(**vars(TORNADO), settings={"default_handler_class": Plain})
route("Tornado's default", "Plain", lambda park: execute(having(Plain(), application=DEFAULTING, _transforms=[]), park))
route("an argument in a cell", "/items/<id>", lambda park: main_wrap(lambda r: (lambda: r, park()), REQUEST))
route(
    "Litestar", "/items/{id}", lambda park: call_router(Namespace(app=Namespace(app=Namespace(__self__=ROUTE))), park)
)
route("child task", "/items/{id}", awaited(in_child))
route("three tasks away", "/items/{id}", awaited(lambda park: in_child(park, 3)))
route("four tasks away", NOTHING, awaited(lambda park: in_child(park, 4)))
route("gather", "/items/{id}", awaited(lambda park: asyncio.gather(in_task(park))))
route("wait", "/items/{id}", awaited(lambda park: asyncio.wait([asyncio.ensure_future(in_task(park))])))
route("to_thread", "/items/{id}", awaited(lambda park: asyncio.to_thread(after_suspending(park))))
route("generators", "/items/{id}", lambda park: asyncio.run(through_generators(park)))
route("hostile tasks and loop", "/items/{id}", awaited(lambda park: in_child(park, 2, Task), Loop))

print(json.dumps({"paths": paths, "expected": expected, "inside": inside, "ran": ran}), flush=True)
sys.stdin.read()
