"""Spends its time in one system call that returns early if the thread is interrupted at all."""

import json
import os
import socket
import sys
import threading

source, room, sizes = os.open("/dev/urandom", os.O_RDONLY), bytearray(32 << 20), []
raw, data = open(source, "rb", buffering=0), bytes(room)  # noqa: SIM115
near, far = socket.socketpair()


def drain():
    while True:
        far.recv_into(room)


def feed():
    while True:
        far.sendall(data)


CALL, OTHER_END = {
    "readv": (lambda: os.readv(source, [room]), None),
    "readinto": (lambda: raw.readinto(room), None),
    "write": (lambda: os.write(near.fileno(), data), drain),
    "send": (lambda: near.send(room), drain),
    "recv": (lambda: near.recv_into(room, len(room), socket.MSG_WAITALL), feed),
}[sys.argv[1]]


def fill():
    while True:
        sizes.append(CALL())


for work in filter(None, (fill, OTHER_END)):
    threading.Thread(target=work, daemon=True).start()
print(len(room), flush=True)
for _ in sys.stdin:
    print(json.dumps(sizes[:]), flush=True)
