"""The standard library's pools and servers. Some threads wait for work, and others only look as if they did.

It says which function each thread of the second kind stops in, and the PIDs of its workers.
"""

import asyncio
import contextvars
import json
import logging.handlers
import multiprocessing
import os
import queue
import select
import signal
import socket
import socketserver
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from multiprocessing.pool import ThreadPool

labels = contextvars.ContextVar("profile_labels")
fork = multiprocessing.get_context("fork")
both_are_queued = fork.Event()
kept, busy, workers = [], {}, {}
LOCAL = "127.0.0.1", 0


def leave_labels():
    labels.set({"tenant": "acme"})
    return os.getpid()


def become(name):
    threading.current_thread().name = name
    leave_labels()


def in_thread(name, function, *arguments):
    threading.Thread(target=lambda: (become(name), function(*arguments)), daemon=True).start()


def run_a_loop():
    asyncio.run(asyncio.sleep(1000))


def accept(timeout=None):
    with socket.create_server(LOCAL) as listener:
        listener.settimeout(timeout)
        listener.accept()


def hang():
    become("manager")
    time.sleep(1000)


class HangsWhenUnpickled:
    def __reduce__(self):
        both_are_queued.wait()
        return hang, ()


def process_pools():
    """They come first, because a fork is safest while there are few threads."""
    sleeping, idle = fork.Pool(1, leave_labels), fork.Pool(2, leave_labels)
    workers["idle"] = [each.pid for each in idle._pool]
    sleeping.apply_async(time.sleep, [1000])
    workers["sleeping"] = sleeping._pool[0].pid

    # While its manager hangs in one result, the next fills the pipe.
    clogged = ProcessPoolExecutor(1, fork)
    workers["sending"], busy["manager"] = clogged.submit(leave_labels).result(), "hang"
    clogged.submit(HangsWhenUnpickled)
    large = clogged.submit(bytes, 1 << 20)
    while not large.running():
        time.sleep(0.001)
    both_are_queued.set()

    # This worker's stack begins with the job that forked it.
    executor = ProcessPoolExecutor(1, fork)
    kept.extend([sleeping, idle, clogged, executor, pool := ThreadPoolExecutor(1)])
    workers["idle"].append(pool.submit(lambda: executor.submit(leave_labels).result()).result())
    kept.append(multiprocessing.get_context("forkserver").Pool(1))


def thread_pools():
    kept.append(pool := ThreadPoolExecutor(1))
    pool.submit(leave_labels).result()
    kept.append(pool := ThreadPool(1))
    pool.apply(leave_labels)
    for name, function, job in [
        ("connection pool", "wait", queue.Queue().get),
        ("event loop in a job", "select", run_a_loop),
        ("accept in a job", "accept", accept),
        ("executor's job in C", "run", queue.SimpleQueue().get),
    ]:
        kept.append(pool := ThreadPoolExecutor(1, initializer=become, initargs=[name]))
        pool.submit(job)
        busy[name] = function
    for name, function, *job in [
        ("sleep in C", "worker", time.sleep, [1000]),
        ("the pool's own call", "worker", queue.SimpleQueue().get),
        ("a process pool's own call", "_recv", fork.SimpleQueue().get),
        ("select in C", "worker", select.select, [[socket.create_server(LOCAL)], [], []]),
    ]:
        kept.append(pool := ThreadPool(1, become, [name]))
        pool.apply_async(*job)
        busy[name] = function


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        become(self.path)
        if self.path == "/loop":
            run_a_loop()
        if self.path == "/body":
            self.rfile.read(100)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


class PlainHandler(socketserver.BaseRequestHandler):
    def handle(self):
        become("/plain")
        run_a_loop()


def servers():
    def request(server, path):
        kept.append(connection := socket.create_connection(server.server_address))
        connection.sendall(f"GET {path} HTTP/1.1\r\n\r\n".encode())
        return connection

    threaded, single = ThreadingHTTPServer(LOCAL, Handler), HTTPServer(LOCAL, Handler)
    plain = socketserver.ThreadingTCPServer(LOCAL, PlainHandler)
    for each in threaded, single, plain:
        in_thread("server", each.serve_forever, 1000)
    request(threaded, "/kept-alive").recv(1000)
    request(single, "/keeps-others-out").recv(1000)
    request(threaded, "/loop")
    request(threaded, "/body")
    request(plain, "/plain")
    busy.update({"/keeps-others-out": "readinto", "/loop": "select", "/body": "readinto", "/plain": "select"})
    in_thread("accept", accept)
    in_thread("accept with a timeout", accept, 1000)


def event_loops():
    async def serve():
        await (await asyncio.start_server(print, *LOCAL)).serve_forever()

    async def block():
        time.sleep(1000)

    in_thread("loop", asyncio.run, serve())
    in_thread("blocked loop", asyncio.run, block())
    busy["blocked loop"] = "block"


def main():
    process_pools()
    thread_pools()
    servers()
    event_loops()
    logging.handlers.QueueListener(queue.Queue()).start()

    # The handler runs on top of the loop, and waits for that loop to end.
    server = HTTPServer(LOCAL, Handler)
    signal.signal(signal.SIGUSR1, lambda *_: server.shutdown())
    print(json.dumps({"busy": busy, **workers}), flush=True)
    server.serve_forever(1000)


if __name__ == "__main__":
    main()
