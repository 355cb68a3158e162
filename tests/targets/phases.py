"""Spins under the label `phase`, which each line on stdin sets, beside a parked thread.

It answers once the spinner has run in the new phase, because a thread that has not run is not read again.
"""

import contextvars
import sys
import threading
import time

labels = contextvars.ContextVar("profile_labels")
shared = {"phase": "start"}
has_run = False


def spin():
    global has_run
    labels.set(shared)
    while True:
        has_run = True


threading.Thread(target=spin, name="spinner", daemon=True).start()
threading.Thread(target=threading.Event().wait, name="parked", daemon=True).start()
print("{}", flush=True)
for line in sys.stdin:
    shared["phase"] = line.strip()
    has_run = False
    while not has_run:
        time.sleep(0.001)
    print("{}", flush=True)
