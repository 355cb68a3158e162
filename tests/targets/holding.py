"""Usage: holding.py gil|lock|rlock. Two threads take turns at being in the way of a thread named `waiter`.

`first` has the endpoint /export, and `second` has none. Each has functions of its own.
"""

import contextvars
import gc
import sys
import threading
import time

profile_labels = contextvars.ContextVar("profile_labels")
gate = threading.RLock() if sys.argv[1] == "rlock" else threading.Lock()


def render_csv():
    for _ in range(200_000):
        pass


def reindex():
    for _ in range(200_000):
        pass


def collect():
    gc.collect()


def first_phase():
    time.sleep(0.02)


def second_phase():
    time.sleep(0.02)


def first():
    profile_labels.set({"endpoint": "/export"})
    while sys.argv[1] == "gil":
        render_csv()
    with gate:
        is_held.set()
        while True:
            first_phase()
            second_phase()


def second():
    while sys.argv[1] == "gil":
        reindex()
        collect()


def waiter():
    while sys.argv[1] == "gil":
        time.sleep(0.001)
    is_held.wait()
    with gate:
        pass


is_held, objects = threading.Event(), [[] for _ in range(100_000)]
for job in first, second, waiter:
    threading.Thread(target=job, name=job.__name__, daemon=True).start()
print("null", flush=True)
sys.stdin.read()
