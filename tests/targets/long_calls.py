"""Spends its time in one system call that returns early if the thread is interrupted at all."""

import json
import os
import socket
import sys
import tempfile
import threading

source, room, sizes = os.open("/dev/urandom", os.O_RDONLY), bytearray(32 << 20), []
raw, data = open(source, "rb", buffering=0), bytes(room)  # noqa: SIM115
near, far = socket.socketpair()
original, copy = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
original.write(data if sys.argv[1] == "copy_file_range" else b"")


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
    "recvmsg": (lambda: near.recvmsg_into([room], 0, socket.MSG_WAITALL | socket.MSG_NOSIGNAL)[0], feed),
    "copy_file_range": (lambda: os.copy_file_range(original.fileno(), copy.fileno(), len(room), 0, 0), None),
    "getrandom": (lambda: len(os.getrandom(len(room))), None),
}[sys.argv[1]]


def fill():
    while True:
        sizes.append(CALL())


for work in filter(None, (fill, OTHER_END)):
    threading.Thread(target=work, daemon=True).start()
print(len(room), flush=True)
for _ in sys.stdin:
    print(json.dumps(sizes[:]), flush=True)
