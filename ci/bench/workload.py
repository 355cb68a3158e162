"""The benchmark's target: one busy thread, 30 different functions deep, beside parked ones.

    workload.py PARKED

A line on stdin is answered with the time, and the sum of the gaps over 10 us that the busy thread
has seen in its own clock: the time that it lost.
"""

import contextvars
import sys
import threading
import time

DEPTH = 30
lost = [0]


def spin():
    clock = time.perf_counter_ns
    last = clock()
    while True:
        now = clock()
        if now - last > 10_000:
            lost[0] += now - last
        last = now


def answer():
    print("ready", flush=True)
    for _ in sys.stdin:
        time.sleep(0.001)  # lets the busy thread add the gap in which we took the GIL
        print(time.perf_counter_ns(), lost[0], flush=True)


calls = [f"level{n}" for n in range(1, DEPTH - 1)] + ["spin"]
exec("".join(f"def {caller}():\n    {callee}()\n" for caller, callee in zip(calls, calls[1:])))
for _ in range(int(sys.argv[1])):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
threading.Thread(target=answer, daemon=True).start()
contextvars.ContextVar("profile_labels").set({"endpoint": "/checkout", "tenant": "acme"})
globals()[calls[0]]()
