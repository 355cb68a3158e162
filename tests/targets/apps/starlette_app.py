import queue

import anyio
import work
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Mount, Route


def item(request):
    return PlainTextResponse(work.serve(work.burn_item))


async def order(request):
    return PlainTextResponse(work.serve(work.burn_order))


def report(request):
    return PlainTextResponse(work.serve(work.burn_report))


def parts(request):
    return StreamingResponse(work.async_body())


def plain(request):
    return StreamingResponse(work.body(work.burn_plain_body))


async def files(scope, receive, send):
    await PlainTextResponse(work.serve(work.burn_file))(scope, receive, send)


async def passing_on(request, call_next):
    work.before(request.url.path)
    response = await call_next(request)
    work.after(request.url.path)
    return response


async def looks_idle(request):
    await anyio.to_thread.run_sync(queue.Queue().get)  # the very call in which that thread waits for work


routes = [Route("/looks-idle", looks_idle), Route("/items/{id:int}", item), Route("/orders/{id}", order)]
routes.append(Route("/plain/{id}", plain))
routes.append(Mount("/files", app=files))
mounted = [Route("/reports/{id}", report), Route("/parts/{id}", parts)]
app = Starlette(routes=[*routes, Mount("/api", routes=mounted)], middleware=[Middleware(work.around)])

# The mounted application's views run in a task that has no frame of the mount.
inner = Starlette(routes=mounted, middleware=[Middleware(BaseHTTPMiddleware, dispatch=passing_on)])
nested = Starlette(routes=[*routes, Mount("/api", app=inner)], middleware=[Middleware(work.around)])
