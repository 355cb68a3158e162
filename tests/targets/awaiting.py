"""Suspends a task in each of asyncio's waits, and says what each awaits. Its arguments are two PEM files:
an authority's, and that of a server for localhost.

With $LIBRARIES, it does the same for AnyIO and asgiref, on the event loop that the variable names.
"""

import asyncio
import json
import os
import socket
import ssl
import sys
import threading

LOOP = os.environ.get("LIBRARIES")
LOCAL = "127.0.0.1", 0
MUCH = bytes(16 << 20)  # more than a socket's buffers hold
kept, expected = [], {}
forever = threading.Event().wait


def expect(name, coroutine, waits_for, waits_on=None):
    kept.append(asyncio.get_running_loop().create_task(coroutine, name=name))
    expected[name] = waits_for, waits_on


def shown(address):
    """uvloop keeps its descriptors where they cannot be read."""
    return None if LOOP == "uvloop" else "{}:{}".format(*address)


def silent_server():
    """The kernel completes its connections, and nobody reads them."""
    kept.append(listener := socket.create_server(LOCAL, backlog=100))
    return listener.getsockname()


async def streams():
    address = silent_server()
    reader, writer = await asyncio.open_connection(*address)
    writer.write(MUCH)
    expect("read", reader.readline(), "socket", shown(address))
    expect("drain", writer.drain(), "socket", shown(address))

    serving, trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context(cafile=sys.argv[1])
    serving.load_cert_chain(sys.argv[2])
    tls = {"ssl": trusting, "server_hostname": "localhost", "ssl_handshake_timeout": 1000}
    expect("handshake", asyncio.open_connection(*address, **tls), "socket", shown(address))

    accepted = asyncio.Queue()
    server = await asyncio.start_server(lambda *ends: accepted.put_nowait(ends), *LOCAL, ssl=serving)
    address = server.sockets[0].getsockname()
    kept.extend([near := await asyncio.open_connection(*address, **tls), far := await accepted.get()])
    expect("read with TLS", near[0].read(), "socket", shown(address))
    expect("read from a client", far[0].read(), "socket", shown(address) and "client")
    return server


async def bare_sockets():
    loop, address = asyncio.get_running_loop(), silent_server()
    for name, argument in ("sock_recv", 1), ("sock_recv_into", bytearray(1)), ("sock_sendall", MUCH):
        connection = socket.create_connection(address)
        connection.setblocking(False)
        expect(name, getattr(loop, name)(connection, argument), "socket", shown(address))

    kept.append(full := socket.create_server(LOCAL, backlog=0))
    kept.append(socket.create_connection(full.getsockname()))
    expect("connect", asyncio.open_connection(*full.getsockname()), "socket", shown(full.getsockname()))

    listener = socket.create_server(LOCAL)
    listener.setblocking(False)
    expect("sock_accept", loop.sock_accept(listener), "work")


async def children():
    child = await asyncio.create_subprocess_exec("sleep", "1000", stdout=asyncio.subprocess.PIPE)
    expect("child", child.wait(), "process", str(child.pid))
    if LOOP != "uvloop":  # whose pipes are sockets
        expect("child's output", child.stdout.read(), "pipe")


async def tasks_and_threads():
    async def group():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(asyncio.sleep(1000))

    async def first_done():
        await next(iter(asyncio.as_completed([sleeper])))

    async def lock_with_timeout():
        await asyncio.wait_for(turnstile.acquire(), 1000)

    sleeper, turnstile = asyncio.create_task(asyncio.sleep(1000)), asyncio.Lock()
    await turnstile.acquire()
    expect("sleep", asyncio.sleep(1000), "sleep")
    expect("to_thread", asyncio.to_thread(forever), "thread")
    expect("wait", asyncio.wait([sleeper]), "task")
    expect("wait_for", asyncio.wait_for(sleeper, 1000), "task")
    expect("as_completed", first_done(), "task")
    if hasattr(asyncio, "TaskGroup"):
        expect("group", group(), "task")
    if sys.version_info >= (3, 12):  # from then on, wait_for makes no task
        expect("lock with a timeout", lock_with_timeout(), "lock", "...")
        expect("future with a timeout", asyncio.wait_for(asyncio.Future(), 1000), None)


async def libraries():
    import anyio
    from asgiref.sync import sync_to_async

    async def group():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(anyio.sleep, 1000)

    address = silent_server()
    stream = await anyio.connect_tcp(*address)
    expect("AnyIO's receive", stream.receive(), "socket", shown(address))
    expect("AnyIO's send", stream.send(MUCH), "socket", shown(address))
    child = await anyio.open_process(["sleep", "1000"])
    expect("AnyIO's child", child.wait(), "process", str(child.pid))

    lock, limiter = anyio.Lock(), anyio.CapacityLimiter(1)
    await lock.acquire()
    expect("AnyIO's lock", lock.acquire(), "lock")
    expect("AnyIO's semaphore", anyio.Semaphore(0).acquire(), "lock")
    expect("AnyIO's event", anyio.Event().wait(), "lock", "...")
    expect("AnyIO's thread", anyio.to_thread.run_sync(forever, limiter=limiter), "thread")
    expect("AnyIO's limiter", anyio.to_thread.run_sync(forever, limiter=limiter), "lock")
    expect("AnyIO's group", group(), "task")
    expect("sync_to_async", sync_to_async(forever)(), "thread")


async def main():
    server = await streams()
    await children()
    await tasks_and_threads()
    if LOOP:
        await libraries()
    if LOOP != "uvloop":  # whose coroutines have no frames
        await bare_sockets()
        expect("serve_forever", server.serve_forever(), "work")
    print(json.dumps(expected), flush=True)
    await asyncio.Future()


if LOOP == "uvloop":
    import uvloop

    uvloop.run(main())
else:
    asyncio.run(main())
