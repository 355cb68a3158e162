"""Threads that compete for the GIL, one that works without it, and one that is blocked."""

import hashlib
import sys
import threading


def compete():
    while True:
        pass


def work_in_c():
    while True:
        hashlib.pbkdf2_hmac("sha256", b"a", b"b", 10_000_000)


def block():
    threading.Event().wait()


# Without OpenSSL, hashlib keeps the GIL.
for function in (compete, block) if sys.argv[1:] else (compete, work_in_c, block):
    threading.Thread(target=function, name=function.__name__, daemon=True).start()
print("{}", flush=True)
compete()
