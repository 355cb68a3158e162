"""A server of the kind that the first argument names, `threads` or `asyncio`, and a thread that keeps calling it."""

import asyncio
import contextlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import work

unary, streaming = grpc.unary_unary_rpc_method_handler, grpc.unary_stream_rpc_method_handler
REPORTS = "shop.reports.v1.MonthlyReports"  # a long name is kept apart from the call, and a short one inside it


def item(request, context):
    return work.serve(work.burn_item).encode()


def order(request, context):
    return work.serve(work.burn_order).encode()


def report(request, context):
    return work.serve(work.burn_report).encode()


async def async_item(request, context):
    await asyncio.sleep(0)
    return work.serve(work.burn_item).encode()


async def async_parts(request, context):
    async for each in work.async_body():
        yield each


def prepare(server, item, parts):
    """Generated code registers its methods, where the release can. Others are looked up for each call."""
    registered = {"Item": unary(item), "Parts": streaming(parts)}
    services = {"shop.Shop": {**registered, "Order": unary(order)}, REPORTS: {"Report": unary(report)}}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(*each) for each in services.items()])
    if hasattr(server, "add_registered_method_handlers"):
        server.add_registered_method_handlers("shop.Shop", registered)
    threading.Thread(target=call, args=[server.add_insecure_port("127.0.0.1:0")], daemon=True).start()
    return server


def call(port):
    channel = grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])
    while True:
        for method in "/shop.Shop/Item", "/shop.Shop/Order", f"/{REPORTS}/Report":
            channel.unary_unary(method)(b"", wait_for_ready=True)
        list(channel.unary_stream("/shop.Shop/Parts")(b""))
        with contextlib.suppress(grpc.RpcError):
            channel.unary_unary("/missing/1")(b"")
        print("{}", flush=True)


async def main():
    server = prepare(grpc.aio.server(ThreadPoolExecutor(2)), async_item, async_parts)
    await server.start()
    await server.wait_for_termination()


if sys.argv[1] == "asyncio":
    asyncio.run(main())
server = prepare(grpc.server(ThreadPoolExecutor(2)), item, lambda *_: work.body())
server.start()
server.wait_for_termination()
