import asyncio
import sys

import work
from aiohttp import web


async def item(request):
    return web.Response(text=work.serve(work.burn_item))


async def order(request):
    return web.Response(text=await asyncio.to_thread(work.serve, work.burn_order))


async def report(request):
    return web.Response(text=work.serve(work.burn_report))


async def parts(request):
    return web.Response(body=work.async_body())


@web.middleware
async def around(request, handler):
    work.before(request.path)
    try:
        return await handler(request)
    finally:
        work.after(request.path)


app, api = web.Application(middlewares=[around]), web.Application()
app.add_routes([web.get(r"/items/{id:\d+}", item), web.get("/orders/{id}", order)])
api.add_routes([web.get("/reports/{id}", report), web.get("/parts/{id}", parts)])
app.add_subapp("/api", api)
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None)
