"""A master with mostly idle workers, which each serve a request of 1 ms about once a second.

workers.py COUNT LIFE

With a LIFE in seconds, each ends after about that long and is replaced.
"""

import contextvars
import os
import random
import sys
import time

count, life = int(sys.argv[1]), float(sys.argv[2]) or float("inf")
labels = contextvars.ContextVar("profile_labels")


def serve():
    labels.set({"endpoint": "/checkout", "trace_id": os.urandom(16).hex()})
    end = time.perf_counter() + 0.001
    while time.perf_counter() < end:
        pass


def start():
    if not os.fork():
        end = time.monotonic() + life * random.uniform(0.5, 1.5)
        while time.monotonic() < end:
            time.sleep(random.uniform(0, 2))
            serve()
        os._exit(0)


for _ in range(count):
    start()
print("ready", flush=True)
while os.wait():
    start()
