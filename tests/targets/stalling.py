"""An event loop that runs each line of its input as a task, and answers with the time that the line took.

python stalling.py [uvloop]
"""

import asyncio
import contextvars
import json
import socket
import sys
import threading
import time

labels = contextvars.ContextVar("profile_labels")
listener = socket.create_server(("127.0.0.1", 0))
released = threading.Event()


def compute(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end: pass  # fmt: skip  # noqa: E701


def nap(seconds):
    time.sleep(seconds)


def query(seconds):
    with socket.create_connection(listener.getsockname(), seconds) as connection:
        try:
            connection.makefile().readline()
        except OSError:
            return


def hang():
    """Until the next line of input."""
    say(time.monotonic_ns())
    released.wait()
    released.clear()


async def short_steps(seconds):
    """Says how long the longest was, since a busy machine can stretch one."""
    longest, end = 0, time.monotonic() + seconds
    while (began := time.monotonic()) < end:
        compute(0.002)
        await asyncio.sleep(0)
        longest = max(longest, time.monotonic() - began)
    return longest


def say(value):
    print(json.dumps(value), flush=True)


async def serve(line):
    labels.set({"endpoint": "/checkout"})
    began = time.monotonic_ns()
    await asyncio.sleep(0)  # so the line has a step of its own, which lies between the two times
    result = eval(line)
    await asyncio.sleep(0)
    say(await result if asyncio.iscoroutine(result) else [began, time.monotonic_ns()])


def listen(loop):
    for line in sys.stdin:
        if line.strip():
            loop.call_soon_threadsafe(lambda line=line: tasks.append(loop.create_task(serve(line), name="order")))
        else:
            released.set()


async def main():
    threading.Thread(target=listen, args=[asyncio.get_running_loop()], daemon=True).start()
    say(listener.getsockname()[1])
    await asyncio.Event().wait()


tasks = []
if "uvloop" in sys.argv:
    import uvloop

    uvloop.run(main())
else:
    asyncio.run(main())
