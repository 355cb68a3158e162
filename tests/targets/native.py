"""Runs Python and C inside each other. Takes the path of native.c's library, and scenes to play in threads."""

import contextvars
import ctypes
import gc
import json
import mmap
import os
import sys
import threading

library = ctypes.CDLL(sys.argv[1])
Callback = ctypes.CFUNCTYPE(None)
profile_labels = contextvars.ContextVar("profile_labels")
begun = threading.Semaphore(0)


def innermost():
    begun.release()
    library.c_sleep()


def key(item):
    secret = "in key"  # noqa: F841
    library.c_outer(Callback(innermost))


def parked():
    profile_labels.set({"tenant": "acme"})
    [1].sort(key=key)


def leaf():
    library.c_spin(300)


def busy_key(item, callback=Callback(leaf)):  # noqa: B008
    library.c_outer(callback)
    return item


def busy():
    profile_labels.set({"tenant": "acme"})
    begun.release()
    while True:
        [1, 2].sort(key=busy_key)


def without_table():
    library.c_without_table(Callback(innermost))


def wrong_table():
    library.c_with_wrong_table(Callback(innermost))


def handler():
    begun.release()
    library.c_signal_on_another_stack()


def generated():
    code = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    code.write(b"\xeb\xfe")  # a jump to itself
    begun.release()
    Callback(ctypes.addressof(ctypes.c_char.from_buffer(code)))()


def foreign():
    library.c_start_thread(b"c-sleeper", 0)
    library.c_start_thread(b"c-spinner", 1)
    begun.release()


class Cycle:
    def __init__(self):
        self.me = self

    def __del__(self):
        innermost()


def collecting():
    Cycle()
    library.c_outer(Callback(gc.collect))


def marking():
    kept = [[] for _ in range(100_000)]  # noqa: F841
    collect = Callback(gc.collect)
    begun.release()
    while True:
        library.c_outer(collect)


def in_greenlet():
    import greenlet

    library.c_outer(Callback(greenlet.greenlet(parked).switch))


def reloading():
    """Loads two other builds of the library in turn. The loader gives the second the first's address."""
    import _ctypes

    def in_first(loaded):
        loaded.first_spin(3_000_000)

    def in_other(loaded):
        loaded.other_spin(3_000_000)

    begun.release()
    while True:
        for name, run in ("first", in_first), ("other", in_other):
            run(loaded := ctypes.CDLL(os.path.join(os.path.dirname(sys.argv[1]), f"{name}.so")))
            _ctypes.dlclose(loaded._handle)


for scene in sys.argv[2:]:
    threading.Thread(target=globals()[scene], name=scene, daemon=True).start()
    begun.acquire()
print(json.dumps("ready"), flush=True)
sys.stdin.read()
