import asyncio

import falcon.asgi
import work


class Around:
    def process_request(self, req, resp):
        work.before(req.path)

    def process_response(self, req, resp, resource, succeeded):
        work.after(req.path)

    async def process_request_async(self, req, resp):
        work.before(req.path)

    async def process_response_async(self, req, resp, resource, succeeded):
        work.after(req.path)


class Shop:
    def on_get(self, req, resp, id):
        resp.text = work.serve(work.burn_item)

    def on_get_order(self, any_name, response, id):
        response.text = work.serve(work.burn_order)

    def on_get_report(self, req, resp, id):
        resp.text = work.serve(work.burn_report)

    def on_get_parts(self, req, resp, id):
        resp.stream = work.body()


class AsyncShop:
    async def on_get(self, req, resp, id):
        resp.text = work.serve(work.burn_item)

    async def on_get_order(self, req, resp, id):
        resp.text = await asyncio.to_thread(work.serve, work.burn_order)

    async def on_get_report(self, req, resp, id):
        resp.text = work.serve(work.burn_report)

    async def on_get_parts(self, req, resp, id):
        resp.stream = work.async_body()


def routed(app, shop):
    app.add_route("/items/{id}", shop)
    app.add_route("/orders/{id}", shop, suffix="order")
    app.add_route("/api/reports/{id}", shop, suffix="report")
    app.add_route("/api/parts/{id}", shop, suffix="parts")
    return app


wsgi = routed(falcon.App(middleware=[Around()]), Shop())
asgi = routed(falcon.asgi.App(middleware=[Around()]), AsyncShop())
