import queue

import anyio
import work
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Route


def item(request):
    return PlainTextResponse(work.serve(work.burn_item))


async def order(request):
    return PlainTextResponse(work.serve(work.burn_order))


def report(request):
    return PlainTextResponse(work.serve(work.burn_report))


async def looks_idle(request):
    await anyio.to_thread.run_sync(queue.Queue().get)  # the very call in which that thread waits for work


routes = [Route("/looks-idle", looks_idle), Route("/items/{id:int}", item), Route("/orders/{id}", order)]
app = Starlette(routes=[*routes, Mount("/api", routes=[Route("/reports/{id}", report)])])
