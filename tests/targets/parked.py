"""Parks a thread in each kind of frame, and says how Python itself sees them."""

import asyncio
import contextlib
import functools
import json
import sys
import threading
import time

gate = threading.Lock()
gate.acquire()


def park(*_):
    gate.acquire()


class Outer:
    class Inner:
        def __init__(self, wait=True):
            if wait:
                self.value  # noqa: B018

        @property
        def value(self):
            def nested():
                park()

            nested()


def specialized_call():
    for i in range(3000):  # often enough that the call of __init__ is inlined, under a shim frame
        Outer.Inner(i == 2999)


def generators():
    def inner():
        yield 1
        yield park()

    def outer():
        yield from inner()

    list(outer())


def coroutines():
    async def numbers():
        await asyncio.sleep(0)
        yield park()

    async def consume():
        async for _ in numbers():
            pass

    async def main():
        await consume()

    asyncio.run(main())


def through_c():
    sorted([1], key=functools.partial(lambda x: list(map(park, [x]))))


def spread_call():
    max(
        1,
        len(
            [
                park(
                    1,
                    2,
                )
                for _ in range(3)
            ]
        ),
        3,
    )


def in_handlers():
    @contextlib.contextmanager
    def manager():
        try:
            yield
        finally:
            park()

    try:
        raise ValueError
    except ValueError:
        with manager():
            raise KeyError from None


def in_finalizer():
    class Dying:
        def __del__(self):
            park()

    def holder():
        local = Dying()  # noqa: F841

    holder()


def in_class_body():
    class Body:
        park()


def compiled(name, file, before="", after=""):
    scope = {"park": park}
    exec(compile(f"def {name}():\n{before}    park()\n{after}", file, "exec"), scope)
    return scope[name]


def view():
    threads = {thread.ident: thread for thread in threading.enumerate()}
    seen = {}
    for ident, frame in sys._current_frames().items():
        frames = []
        while frame:
            code = frame.f_code
            if code is not view.__code__:
                name = getattr(code, "co_qualname", code.co_name)
                frames.append({"function": name, "file": code.co_filename, "line": frame.f_lineno})
            frame = frame.f_back
        seen[threads[ident].name] = {"id": threads[ident].native_id, "frames": frames}
    return seen


work = [Outer.Inner, specialized_call, generators, coroutines, through_c, spread_call, in_handlers, in_finalizer]
work += [
    in_class_body,
    compiled("long", "long.py", "    x = [1, 2]\n" * 1000, "    x = 2\n" * 10),
    compiled("gaps", "gaps.py", "    x = 1\n" + "\n" * 5000 + "    x = " + "x + " * 300 + "x\n" + "\n" * 300),
    compiled("größe", "/é/größe.py"),
    compiled("计算", "/数据/计算.py"),
    compiled("𠮷野", "🔥.py"),
]
for function in work:
    threading.Thread(target=function, name=function.__name__, daemon=True).start()
while sum(thread["frames"][0]["function"] == "park" for thread in view().values()) < len(work):
    time.sleep(0.01)
time.sleep(0.05)
print(json.dumps({"version": sys.version.split()[0], "threads": view()}), flush=True) or sys.stdin.read()
