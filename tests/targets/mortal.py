"""For each line from stdin, forks a worker that evaluates it, and prints that one's PID once it is reaped.

With `zombies` among the arguments it reaps none, and with `ignoring` the kernel does, so that there are no zombies.
"""

import ctypes
import os
import resource
import signal
import sys
import threading
import time

kept = []


def work(seconds=0.08):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


def allocate(megabytes):
    kept.append(bytes(megabytes * 10**6))


def die(name):
    signal.raise_signal(signal.Signals[name])


def without_main_thread(function):
    threading.Thread(target=function).start()
    ctypes.CDLL(None).pthread_exit(0)


resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
if "ignoring" in sys.argv:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
allocate(50)
print(os.getpid(), flush=True)
for line in sys.stdin:
    if not (worker := os.fork()):
        eval(line)
        os._exit(0)
    try:
        os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT * ("zombies" in sys.argv))
    except ChildProcessError:
        assert "ignoring" in sys.argv
    print(worker, flush=True)
