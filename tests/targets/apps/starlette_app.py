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


routes = [Route("/items/{id:int}", item), Route("/orders/{id}", order)]
app = Starlette(routes=[*routes, Mount("/api", routes=[Route("/reports/{id}", report)])])
