"""Each request's work runs to its end in a pool's thread, while the task that has the route is not suspended."""

import asyncio
import queue
from concurrent.futures import ThreadPoolExecutor

import work
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route


class HastyPool(ThreadPoolExecutor):
    def _adjust_thread_count(self):  # the last thing that `submit` does
        super()._adjust_thread_count()
        finished.get()


def hasty_put(self, item):  # how AnyIO sends work
    self.put(item)
    if item:
        finished.get()


def serve(burn):
    finished.put(work.serve(burn))
    return PlainTextResponse("ok")


def item(request):
    return serve(work.burn_item)


async def order(request):
    await child()
    asyncio.get_running_loop().set_default_executor(pool)
    return (await asyncio.gather(asyncio.to_thread(serve, work.burn_order)))[0]


async def report(request):
    unrelated.submit(work.burn_thread)  # nobody will await this one
    return await asyncio.get_running_loop().run_in_executor(pool, serve, work.burn_report)


async def child():
    """This work is awaited already, by a task whose parent then runs."""
    go = queue.SimpleQueue()

    async def send():
        await asyncio.get_running_loop().run_in_executor(plain, lambda: go.get() or serve(work.burn_child))

    async with asyncio.TaskGroup() as group:
        group.create_task(send())
        await asyncio.sleep(0)
        go.put(None)
        finished.get()


finished, pool, plain, unrelated = queue.SimpleQueue(), HastyPool(), ThreadPoolExecutor(), ThreadPoolExecutor(1)
queue.Queue.put_nowait = hasty_put
app = Starlette(routes=[Route("/items/{id}", item), Route("/orders/{id}", order), Route("/api/reports/{id}", report)])
