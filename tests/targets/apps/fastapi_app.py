import asyncio

import work
from fastapi import APIRouter, FastAPI
from fastapi.responses import StreamingResponse

app, reports = FastAPI(), APIRouter()


@app.get("/items/{id}")
def item(id: int):
    return work.serve(work.burn_item)


async def child():
    work.serve(work.burn_child)


@app.get("/orders/{id}")
async def order(id: str):
    await asyncio.gather(child(), asyncio.to_thread(work.serve, work.burn_thread))
    return work.serve(work.burn_order)


@reports.get("/reports/{id}")
def report(id: str):
    def body():
        yield work.serve(work.burn_stream)

    work.serve(work.burn_report)
    return StreamingResponse(body())


@reports.get("/parts/{id}")
def parts(id: str):
    return StreamingResponse(work.async_body())


@app.get("/plain/{id}")
def plain(id: str):
    return StreamingResponse(work.body(work.burn_plain_body))


@app.get("/stuck")
async def stuck():
    await asyncio.sleep(0.5)
    with work.span("waiting"):
        await asyncio.sleep(1000)


@app.get("/looks-idle")
def looks_idle():
    work.run_a_loop()


app.include_router(reports, prefix="/api")


@app.middleware("http")
async def passing_on(request, call_next):
    work.before(request.url.path)
    response = await call_next(request)
    work.after(request.url.path)
    return response
