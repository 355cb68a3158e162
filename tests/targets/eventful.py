"""Causes an event three times in `often` for each time in `seldom`: eventful.py KIND ROUNDS [OPTION].

It waits for a line first. With 0 rounds it goes on for good.
"""

import contextvars
import itertools
import mmap
import os
import select
import signal
import sys
import threading
import time

labels = contextvars.ContextVar("profile_labels")


def fault():
    with mmap.mmap(-1, 4096) as page:
        page[0] = 1


def nap():
    time.sleep(0.0005)


def wait():
    poller.poll(0.001)


def often():
    labels.set({"tenant": "acme"})
    for _ in range(3):
        cause()


def seldom():
    labels.set({"tenant": "globex"})
    cause()


def work():
    often()
    seldom()


poller, signals = select.epoll(), []
cause = {"fault": fault, "call": os.getppid, "nap": nap, "wait": wait}[sys.argv[1]]
if "sigurg" in sys.argv:
    signal.signal(signal.SIGURG, lambda *_: signals.append(1))
print("{}", flush=True)
sys.stdin.readline()
for _ in range(int(sys.argv[2])) or itertools.count():
    if "threads" in sys.argv:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    else:
        work()
print(len(signals), flush=True)
