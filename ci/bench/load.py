"""Keeps a server busy: `load.py PORT`. Each connection always has a request waiting, so the server never sleeps."""

import itertools
import select
import socket
import sys

CONNECTIONS = 8

connections = [socket.create_connection(("127.0.0.1", int(sys.argv[1]))) for _ in range(CONNECTIONS)]
numbers, idle = itertools.count(), connections
while True:
    for connection in idle:
        number = next(numbers)
        connection.sendall(f"GET /{('items', 'orders')[number % 2]}/{number} HTTP/1.1\r\nHost: shop\r\n\r\n".encode())
    idle = [each for each in select.select(connections, [], [])[0] if each.recv(4096).endswith(b"}")]
