"""Parks labelled threads, one of them beneath C, and suspends a labelled task.

frozen.py [traced]
"""

import asyncio
import contextvars
import sys
import threading
import time
import types

labels = contextvars.ContextVar("profile_labels")
context = contextvars.ContextVar("current_context")  # as OpenTelemetry has it
arrived, gate = threading.Semaphore(0), threading.Lock()


def serve(tenant):
    labels.set({"tenant": tenant})
    if sys.argv[1:]:
        context.set({"current-span-1": types.SimpleNamespace(_start_time=time.time_ns())})
    basket = {"items": [1, 2.5, b"x"], "lock": gate}  # noqa: F841
    arrived.release()
    gate.acquire()


async def handle(order):
    labels.set({"order": order})
    await asyncio.Event().wait()


async def main():
    task = asyncio.create_task(handle(7), name="handler")  # noqa: F841, RUF006
    await asyncio.sleep(0)
    print("{}", flush=True) or sys.stdin.read()


gate.acquire()
for work in lambda: serve("acme"), lambda: sorted(["globex"], key=serve):
    threading.Thread(target=work, daemon=True).start()
    arrived.acquire()
asyncio.run(main())
