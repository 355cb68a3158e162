"""Suspends asyncio tasks in every way, and says how Python itself sees them.

tasks.py [IDLE_TASKS]
"""

import asyncio
import contextvars
import gc
import json
import sys
import types

labels = contextvars.ContextVar("profile_labels")
kept = []


def spawn(name, coroutine):
    async def labelled():
        labels.set({"case": name})
        await coroutine

    kept.append(asyncio.create_task(labelled(), name=name))
    return kept[-1]


async def forever():
    await asyncio.Event().wait()


async def numbers():
    yield 1
    await forever()


async def iterate():
    async for _ in numbers():
        pass


class Awaitable:
    def __await__(self):
        yield from forever().__await__()


async def custom():
    await Awaitable()


async def group():
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(forever(), name="child of group")


async def through(how, name):
    await how(asyncio.create_task(forever(), name=f"child of {name}"))


async def idle(number):
    labels.set({"number": number})
    await forever()


def chain(awaitable):
    frames = []
    while awaitable is not None:
        if isinstance(awaitable, (types.CoroutineType, types.GeneratorType, types.AsyncGeneratorType)):
            prefix = {"coroutine": "cr", "generator": "gi", "async_generator": "ag"}[type(awaitable).__name__]
            frame = getattr(awaitable, prefix + "_frame")
            name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
            frames.insert(0, {"function": name, "file": frame.f_code.co_filename, "line": frame.f_lineno})
            awaitable = getattr(awaitable, prefix + ("_yieldfrom" if prefix == "gi" else "_await"))
        elif type(awaitable).__name__ in ("async_generator_asend", "coroutine_wrapper"):
            awaitable = gc.get_referents(awaitable)[0]
        else:
            break
    return frames


def report():
    print(json.dumps({task.get_name(): chain(task.get_coro()) for task in asyncio.all_tasks() if task not in many}))
    sys.stdout.flush()


async def main():
    spawn("plain", forever())
    spawn("sleep", asyncio.sleep(1000))
    spawn("async for", iterate())
    spawn("custom", custom())
    ways = {
        "await": lambda task: task,
        "gather": asyncio.gather,
        "shield": asyncio.shield,
        "wait": lambda task: asyncio.wait([task]),
        "wait_for": lambda task: asyncio.wait_for(task, 1000),
    }
    for name, how in ways.items():
        spawn(name, through(how, name))
    if sys.version_info >= (3, 11):
        spawn("group", group())
    await spawn("done", asyncio.sleep(0))
    many.update(asyncio.create_task(idle(n)) for n in range(int(sys.argv[1]) if sys.argv[1:] else 0))
    await asyncio.sleep(0.01)
    asyncio.get_running_loop().call_soon(report)
    await forever()


many = set()
asyncio.run(main())
