"""Busy, after it has mapped its own interpreter's file once more and loaded another libpython.

confusing.py OTHER_LIBPYTHON
"""

import ctypes
import mmap
import sys


def spin():
    print("{}", flush=True)
    while True:
        pass


with open("/proc/self/maps") as maps:
    own = next((line.split()[-1] for line in maps if "libpython" in line), sys.executable)
with open(own, "rb") as file:
    again = [mmap.mmap(file.fileno(), size, prot=mmap.PROT_READ) for size in (0, 4096)]
callback = ctypes.CFUNCTYPE(None)(spin)
other = ctypes.CDLL(sys.argv[1])
callback()
