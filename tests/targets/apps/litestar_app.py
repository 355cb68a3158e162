import work
from litestar import Litestar, Router, get
from litestar.response import Stream


@get("/items/{id:int}")
async def item(id: int) -> str:
    return work.serve(work.burn_item)


@get("/orders/{id:str}", sync_to_thread=True)
def order(id: str) -> str:
    return work.serve(work.burn_order)


@get("/reports/{id:str}", sync_to_thread=False)
def report(id: str) -> str:
    return work.serve(work.burn_report)


@get("/parts/{id:str}")
async def parts(id: str) -> Stream:
    return Stream(work.async_body())


@get("/plain/{id:str}")
async def plain(id: str) -> Stream:
    return Stream(work.body(work.burn_plain_body))


class Around:
    def __init__(self, app):
        self.app = app

    async def __call__(self, scope, receive, send):
        await work.around(self.app)(scope, receive, send)


api = Router("/api", route_handlers=[report, parts])
app = Litestar([item, order, plain, api], middleware=[Around], openapi_config=None)
