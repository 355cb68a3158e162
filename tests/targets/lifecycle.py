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
    if order == "exec-from-thread":
        os.execv(program[0], [*program, __file__, "second"])
    orders.append((order, program))


if sys.argv[1:]:
    second()
    sys.exit(7)
threading.Thread(target=obey, daemon=True).start()
print("{}", flush=True)
first()
order, program = orders[0]
if order == "exec":
    os.execv(program[0], [*program, __file__, "second"])
if order == "crash":
    ctypes.string_at(0)
sys.exit(3)
