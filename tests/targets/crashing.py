"""A threaded server, with a request that waits and one that crashes it once stdin ends.

crashing.py HOW
"""

import contextvars
import ctypes
import http.server
import os
import signal
import socket
import sys
import threading

labels = contextvars.ContextVar("profile_labels")
arrived = threading.Semaphore(0)
libc = ctypes.CDLL(None)


def fault():
    libc.strlen(ctypes.c_void_p(0x1234))


def abort():
    os.abort()


def pretend():
    signal.raise_signal(signal.SIGSEGV)


def fault_without_python():
    libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.strlen, ctypes.c_void_p(0x1234))
    threading.Event().wait()


def overflow():
    def descend(_):
        list(map(descend, [0]))

    sys.setrecursionlimit(10**6)
    descend(0)


def overflow_in_c():
    nested = ()
    for _ in range(100_000):
        nested = map(int, nested)
    next(nested)


def spoil_code():
    """Overwrites the type of a caller's code object, as a stray write of an extension might."""
    ctypes.memset(id(Handler.do_GET.__code__) + object.__basicsize__ - 8, 0, 8)
    fault()


def unlink_frame():
    """Clears this frame's link to its caller, in Python 3.12, as it may be for a moment while a frame is entered."""
    frame = sys._getframe()
    libc.memset(ctypes.c_void_p(ctypes.c_void_p.from_address(id(frame) + 24).value + 8), 0, 8)
    fault()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        labels.set({"endpoint": self.path})
        arrived.release()
        if self.path == "/wait":
            threading.Event().wait()
        sys.stdin.readline()
        globals()[sys.argv[1]]()


threading.stack_size(256 << 10)
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
clients = []
for path in "/wait", "/crash":
    clients.append(socket.create_connection(server.server_address))
    clients[-1].sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
    server.handle_request()
    arrived.acquire()
print("{}", flush=True)
threading.Event().wait()
