import asyncio
import sys

import work
from sanic import Blueprint, Sanic, response

app, api = Sanic("shop", configure_logging=False), Blueprint("api", url_prefix="/api")


@app.get("/items/<id:int>")
async def item(request, id):
    return response.text(work.serve(work.burn_item))


@app.get("/orders/<id>")
async def order(request, id):
    return response.text(await asyncio.to_thread(work.serve, work.burn_order))


@api.get("/reports/<id>")
def report(request, id):
    return response.text(work.serve(work.burn_report))


@api.get("/parts/<id>")
async def parts(request, id):
    stream = await request.respond()
    for each in work.body():
        await stream.send(each)
    await stream.eof()


@app.on_request
async def before(request):
    work.before(request.path)


@app.on_response
async def after(request, response):
    work.after(request.path)


app.blueprint(api)
if __name__ == "__main__":
    app.run("127.0.0.1", int(sys.argv[1]), single_process=True, motd=False, access_log=False)
