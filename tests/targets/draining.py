"""A server on a port that `connect` could have chosen. When asked, it stops listening and serves one last client."""

import contextlib
import socket
import sys
import threading
from pathlib import Path

first, last = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
for port in range(first, last, 2):
    with contextlib.suppress(OSError):
        listener = socket.create_server(("127.0.0.1", port))
        break
clients = []


def accepted():
    clients.append(socket.create_connection(listener.getsockname()))
    return listener.accept()[0]


threading.Thread(target=accepted().recv, args=[1], name="early", daemon=True).start()
print("null", flush=True)
sys.stdin.readline()
with listener:
    connection = accepted()
threading.Thread(target=connection.recv, args=[1], name="late", daemon=True).start()
print("null", flush=True)
sys.stdin.readline()
