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
    time.sleep(0.3)  # in which a profiler finds it
    end = time.process_time() + 0.3
    while time.process_time() < end:
        pass


def last():
    while True:
        pass


def become(program):
    os.execv(program[0], [*program, __file__, "second"])


def obey():
    order, *program = sys.stdin.readline().split()
    if order == "exec-from-thread":
        become(program)
    orders.append((order, program))
    if order == "exec-after-main-thread":
        time.sleep(0.3)
        become(program)
    if order == "end-main-thread":
        last()


if sys.argv[1:]:
    second()
    sys.exit(7)
threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
threading.Thread(target=obey, daemon=True).start()
print("{}", flush=True)
first()
order, program = orders[0]
if order == "exec":
    become(program)
if order.endswith("main-thread"):
    ctypes.CDLL(None).pthread_exit(0)
if order == "crash":
    ctypes.string_at(0)
sys.exit(3)
