"""A pool's thread records an event while the task that sent the work gets as far as `await`.

Each request lets the task go on one step later in the recording than the last did. Prints the events by endpoint.
"""

import asyncio
import itertools
import json
import queue
import sys
from concurrent.futures import ThreadPoolExecutor

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

import stillframe

events, go, suspended = stillframe.EventProfile("work"), queue.SimpleQueue(), queue.SimpleQueue()
WAYS = {
    "/thread": asyncio.to_thread,
    "/child": lambda *call: asyncio.gather(asyncio.to_thread(*call)),
    "/executor": lambda *call: asyncio.get_running_loop().run_in_executor(None, *call),
}


class SlowPool(ThreadPoolExecutor):
    def _adjust_thread_count(self):  # the last thing that `submit` does
        super()._adjust_thread_count()
        go.get()


def work(loop, scope):
    steps = itertools.count()

    def on_call(*_):
        if next(steps) == scope["step"]:
            go.put(None)
            loop.call_soon_threadsafe(suspended.put, None)
            suspended.get()

    sys.settrace(on_call)
    events.event()
    sys.settrace(None)
    if next(steps) <= scope["step"]:
        scope["was_last"] = True
        go.put(None)


async def handle(request):
    await WAYS[request.url.path](work, asyncio.get_running_loop(), request.scope)
    return Response()


async def ignore(message=None):
    pass


async def main():
    asyncio.get_running_loop().set_default_executor(SlowPool(1))
    app = Starlette(routes=[Route(path, handle) for path in WAYS])
    for path in WAYS:
        for step in itertools.count():
            scope = {"type": "http", "method": "GET", "path": path, "headers": [], "step": step}
            await app(scope, ignore, ignore)
            if "was_last" in scope:
                break


asyncio.run(main())
print(json.dumps({name: each.total for name, each in events.profile().group_by("endpoint").items()}))
