"""Spins under the label `phase`, which each line on stdin sets; a parked thread has the same label."""

import contextvars
import sys
import threading

labels = contextvars.ContextVar("profile_labels")
shared = {"phase": "start"}


def spin():
    labels.set(shared)
    while True:
        pass


threading.Thread(target=spin, name="spinner", daemon=True).start()
threading.Thread(target=threading.Event().wait, name="parked", daemon=True).start()
print("{}", flush=True)
for line in sys.stdin:
    shared["phase"] = line.strip()
    print("{}", flush=True)
