"""Alternates between Python and calls that, unlike Python's own, are not retried on EINTR.

    blocking.py CALL WORK_US TIMEOUT_MS

A line on stdin is answered with the number of calls, of EINTRs, and each call's overrun in seconds.
"""

import ctypes
import errno
import json
import os
import select
import socket
import struct
import sys
import threading
import time

libc = ctypes.CDLL(None, use_errno=True)
keeping_gil = ctypes.PyDLL(None, use_errno=True)
work, timeout = int(sys.argv[2]) / 1e6, int(sys.argv[3])
poller, (near, far), room = select.epoll(), socket.socketpair(), ctypes.create_string_buffer(64)
near.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", timeout // 1000, timeout % 1000 * 1000))
call = {
    "epoll_wait": lambda: libc.epoll_wait(poller.fileno(), room, 1, timeout),
    "epoll_wait_with_gil": lambda: keeping_gil.epoll_wait(poller.fileno(), room, 1, timeout),
    "recv": lambda: libc.recv(near.fileno(), room, 1, 0),
}[sys.argv[1]]
interrupted, overruns = [], []


def loop():
    while True:
        end = time.perf_counter() + work
        while (start := time.perf_counter()) < end:
            pass
        if call() < 0 and ctypes.get_errno() == errno.EINTR:
            interrupted.append(1)
        overruns.append(time.perf_counter() - start - timeout / 1000)


def answer():
    while os.read(0, 1):
        print(json.dumps({"eintr": len(interrupted), "overruns": overruns[:]}), flush=True)


threading.Thread(target=answer, daemon=True).start()
print("{}", flush=True)
loop()
