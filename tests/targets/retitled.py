"""Sleeps under a title, which it sets as setproctitle does: over its arguments and its environment.

retitled.py [TITLE]
"""

import ctypes
import os
import sys
import time

if sys.argv[1:]:
    copy = (ctypes.c_char_p * (len(os.environb) + 1))(*map(b"=".join, os.environb.items()))
    ctypes.c_void_p.in_dll(ctypes.CDLL(None), "environ").value = ctypes.addressof(copy)
    with open("/proc/self/stat") as file:
        start, _, _, end = map(int, file.read().rpartition(")")[2].split()[45:49])
    ctypes.memmove(start, sys.argv[1].encode().ljust(end - start, b"\0"), end - start)
print("{}", flush=True)
time.sleep(600)
