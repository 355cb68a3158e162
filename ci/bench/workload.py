"""The benchmark's target: busy threads, so many different functions deep, beside parked ones.

    workload.py DEPTH PARKED BUSY

A line on stdin is answered with the time, and the gaps over 10 us that the main thread has seen in its own clock
since the last: the time that it lost. They are counted by their microseconds.
"""

import collections
import contextvars
import json
import sys
import threading
import time

depth, parked, busy = map(int, sys.argv[1:4])
sys.setrecursionlimit(depth + 100)
gaps = collections.defaultdict(int)


def spin():
    clock, own = time.perf_counter_ns, gaps if threading.current_thread() is threading.main_thread() else gaps.copy()
    last = clock()
    while True:
        now = clock()
        if now - last > 10_000:
            own[(now - last) // 1000] += 1
        last = now


def run():
    labels.set({"endpoint": "/checkout", "tenant": "acme"})
    globals()[calls[0]]()


def answer():
    print("ready", flush=True)
    for _ in sys.stdin:
        time.sleep(0.001)  # lets the busy thread count the gap in which we took the GIL
        seen = gaps.copy()
        gaps.clear()
        print(json.dumps([time.perf_counter(), seen]), flush=True)


labels = contextvars.ContextVar("profile_labels")
calls = [f"level{n}" for n in range(depth - 3)] + ["spin"]
exec("".join(f"def {caller}():\n    {callee}()\n" for caller, callee in zip(calls, calls[1:])))
for task in [threading.Event().wait] * parked + [answer] + [run] * (busy - 1):
    threading.Thread(target=task, daemon=True).start()
run()
