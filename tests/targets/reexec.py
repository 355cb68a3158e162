"""Calls exec from one thread while another is traced, ROUNDS times over. It needs a build without a GIL.

reexec.py ROUNDS
"""

import os
import sys
import threading
import time

rounds = int(sys.argv[1])


def starve():
    """Beside a busy thread it gets no CPU, so a stop takes long to arrive."""
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    while True:
        pass


def is_traced(thread):
    with open(f"/proc/self/task/{thread.native_id}/status") as status:
        return "TracerPid:\t0" not in status.read()


def replace():
    while not is_traced(starved):
        pass
    end = time.monotonic() + 0.06
    while time.monotonic() < end:
        pass
    os.execv(sys.executable, [sys.executable, __file__, str(rounds - 1)])


if not rounds:
    sys.exit(7)
starved = threading.Thread(target=starve)
starved.start()
print("{}", flush=True)
threading.Thread(target=replace).start()
starved.join()
