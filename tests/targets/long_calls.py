"""Spends its time in one system call that returns early if the thread is interrupted at all."""

import json
import os
import sys
import threading

source, room, sizes = os.open("/dev/urandom", os.O_RDONLY), bytearray(32 << 20), []


def fill():
    while True:
        sizes.append(os.readv(source, [room]))


threading.Thread(target=fill, daemon=True).start()
print(len(room), flush=True)
for _ in sys.stdin:
    print(json.dumps(sizes[:]), flush=True)
