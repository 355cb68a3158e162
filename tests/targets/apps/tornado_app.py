import asyncio
import sys

import work
from tornado import gen, web


class Item(web.RequestHandler):
    def get(self, id):
        self.write(work.serve(work.burn_item))


class Order(web.RequestHandler):
    async def get(self, id):
        self.write(await asyncio.to_thread(work.serve, work.burn_order))


class Report(web.RequestHandler):
    @gen.coroutine
    def get(handler, id):
        yield gen.sleep(0.001)
        handler.write(work.serve(work.burn_report))


class Parts(web.RequestHandler):
    def prepare(self):
        work.before(self.request.path)

    async def get(self, id):
        for each in work.body():
            self.write(each)
            await self.flush()

    def on_finish(self):
        work.after(self.request.path)


class Shared(web.RequestHandler):
    def get(self, id):
        self.write(work.serve(work.burn_plain_body))


async def main():
    app = web.Application([(r"/items/(\d+)", Item), ("/orders/(.*)", Order), ("/other/(.*)", Shared)])
    app.add_handlers(".*", [("/api/reports/(.*)", Report), ("/api/parts/(.*)", Parts), ("/plain/(.*)", Shared)])
    app.listen(int(sys.argv[1]), "127.0.0.1")
    await asyncio.Event().wait()


asyncio.run(main())
