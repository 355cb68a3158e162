"""Programs in which it is hard to see who has the CPU. A line on stdin is answered with the CPU time that each
function has had, by its thread's own clock, and with that of the whole process.

shares.py CASE [ARGUMENT...]
"""

import asyncio
import ctypes
import json
import mmap
import os
import socket
import sys
import threading
import time

used = {}


def count_up(turns):
    total = 0
    for number in range(turns):
        total += number ^ turns


def timed(function, *arguments):
    start = time.thread_time()
    result = function(*arguments)
    spent = time.thread_time() - start
    used[function.__name__] = used.get(function.__name__, 0) + spent
    return result


def forever(*steps):
    while True:
        for step in steps:
            timed(*step)


def short_work(turns=5000):
    count_up(turns)


def long_work(turns):
    count_up(turns)


def pause(seconds):
    time.sleep(seconds)


def send(link):
    link.send(bytes(64))


def receive(link):
    link.recv(4096)


def in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def partner(serve):
    """A child at the other end of a socket, which ends with us."""
    ours, theirs = socket.socketpair()
    if not os.fork():
        try:
            ours.close()
            serve(theirs)
        finally:
            os._exit(0)
    theirs.close()
    return ours


def round_trip():
    def answer(link):
        while link.recv(4096):
            count_up(4000)
            link.send(b"!")

    link = partner(answer)
    return forever, (short_work,), (send, link), (receive, link)


def one_way():
    link = partner(lambda link: all(iter(lambda: link.recv(1 << 16), b"")))
    return forever, (short_work,), (send, link)


def bursts():
    return forever, (short_work, 4000), (pause, 0.001), (long_work, 12_000), (pause, 0.001)


def pool():
    for _ in range(50):
        in_background(forever, (short_work,), (pause, 0.05))
    return forever, (long_work, 100_000)


def sleepers():
    for _ in range(20):
        in_background(forever, (pause, 0.05))
    return forever, (long_work, 100_000)


def kernel():
    """Calls that use the CPU where the kernel may not preempt them."""

    def touch_pages():
        with mmap.mmap(-1, 1 << 18) as block:
            block[::4096] = bytes(64)

    def fill(file, into):
        file.readinto(into)

    return forever, (short_work,), (touch_pages,), (fill, open("/dev/urandom", "rb", 0), bytearray(1 << 16))


def server():
    """asyncio, with eight clients in another process."""
    listener = socket.create_server(("127.0.0.1", 0))

    def ask(link):
        clients = [socket.create_connection(listener.getsockname()) for _ in range(8)]
        listener.close()
        while all(each.send(b'{"page": 1}\n') for each in clients) and all(each.recv(4096) for each in clients):
            count_up(3000)

    def render(request):
        return json.dumps([request] * 40).encode() + b"\n"

    def reply(writer, data):
        writer.write(data)

    async def serve(reader, writer):
        while line := await reader.readline():
            timed(short_work, 2000)
            timed(reply, writer, timed(render, json.loads(line)))

    async def main():
        await (await asyncio.start_server(serve, sock=listener)).serve_forever()

    partner(ask)
    return asyncio.run, main()


def database(port, packages):
    sys.path.append(packages)
    import redis

    client = redis.Redis(port=int(port))
    client.rpush("rows", *range(30))

    def query():
        client.lrange("rows", 0, -1)

    def update():
        client.incr("visits")

    return forever, (query,), (short_work,), (update,)


def callbacks(library):
    """A thread of a C library calls in, under a new thread state each time."""
    call = ctypes.CFUNCTYPE(None)(lambda: timed(short_work))
    return ctypes.CDLL(library).call_back_forever, call


def answer_questions():
    for _ in sys.stdin:
        print(json.dumps({**used, "process": time.process_time()}), flush=True)
    os._exit(0)


run, *arguments = globals()[sys.argv[1]](*sys.argv[2:])
in_background(answer_questions)
print("{}", flush=True)
run(*arguments)
