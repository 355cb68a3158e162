"""Burns in `first` until a line comes on stdin, which says how to go on."""

import ctypes
import os
import sys
import threading
import time

orders = []


def first():
    while not orders:
        pass


def second():
    end = time.monotonic() + 0.5
    while time.monotonic() < end:
        pass


def obey():
    order, *program = sys.stdin.readline().split()
    if order != "exec-from-thread":
        orders.append((order, program))
    if order in ("exec-after-main-thread", "end-main-thread"):
        time.sleep(0.3 if program else 1000)
    if order in ("exec-from-thread", "exec-after-main-thread"):
        os.execv(program[0], [*program, __file__, "second"])


if sys.argv[1:]:
    second()
    sys.exit(7)
threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
threading.Thread(target=obey, daemon=True).start()
print("{}", flush=True)
first()
order, program = orders[0]
if order == "exec":
    os.execv(program[0], [*program, __file__, "second"])
if order.endswith("main-thread"):
    ctypes.CDLL(None).pthread_exit(0)
if order == "crash":
    ctypes.string_at(0)
sys.exit(3)
