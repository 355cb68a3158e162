"""Allocates outside Python's allocators, as each line of its input says. It needs foreign.c on its path."""

import contextvars
import json
import os
import signal  # noqa: F401
import sys

flags = sys.getdlopenflags()
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
from foreign import call  # noqa: E402

sys.setdlopenflags(flags)

MIB, READ_WRITE, PRIVATE, SHARED, FIXED, ANONYMOUS, NO_RESERVE = 1 << 20, 3, 2, 1, 0x10, 0x20, 0x4000
MAY_MOVE, DONT_NEED = 1, 4
SIZE = 5120
labels = contextvars.ContextVar("profile_labels")
kept = []
WAYS = {
    "malloc": lambda: call("malloc", SIZE),
    "calloc": lambda: call("calloc", 10, SIZE // 10),
    "realloc": lambda: call("realloc", call("malloc", 20 * SIZE), SIZE),
    "reallocarray": lambda: call("reallocarray", call("malloc", 1), 10, SIZE // 10),
    "posix_memalign": lambda: call("aligned_in_posix", 64, SIZE),
    "aligned_alloc": lambda: call("aligned_alloc", 64, SIZE),
    "memalign": lambda: call("memalign", 64, SIZE),
    "valloc": lambda: call("valloc", SIZE),
}


def family(count):
    """Keeps `count` blocks from each function, and frees as many."""
    for way, allocate in WAYS.items():
        labels.set({"way": way})
        for _ in range(count):
            allocate()
            call("free", allocate())
    labels.set({})
    return [*WAYS]


def python_blocks(count):
    kept.append([bytes(SIZE - sys.getsizeof(b"")) for _ in range(count)])


def with_new(path, count):
    import ctypes

    library = ctypes.CDLL(path)
    return library.is_refused(ctypes.c_long(2**60)), library.keep_new(count)


def leak_natively(megabytes):
    for _ in range(10 * megabytes):
        call("memset", call("malloc", 100_000), 1, 100_000)


def spike(megabytes):
    return len(bytearray(megabytes * 10**6))


def mapped(way, mebibytes, at=0, flags=PRIVATE):
    labels.set({"way": way})
    start = call("mmap", at, int(mebibytes * MIB), READ_WRITE, flags | ANONYMOUS | NO_RESERVE, -1, 0)
    labels.set({})
    return start


def touch(start, mebibytes):
    call("memset", start, 1, int(mebibytes * MIB))
    return start


def mappings():
    """Returns the mebibytes that each way leaves resident."""
    mapped("untouched", 4096)
    touch(mapped("partly", 1024) + 100 * MIB, 16)
    touch(mapped("shared", 8, flags=SHARED), 8)
    call("munmap", touch(mapped("unmapped", 20), 20), 20 * MIB)
    call("munmap", touch(mapped("punched", 20), 20) + 4 * MIB, 6 * MIB)
    call("madvise", touch(mapped("discarded", 20), 20) + 2 * MIB, 8 * MIB, DONT_NEED)
    touch(mapped("replacing", 10, touch(mapped("replaced", 16), 16), PRIVATE | FIXED), 2)
    start = touch(mapped("moved", 10), 10)
    labels.set({"way": "grown"})
    touch(call("mremap", start, 10 * MIB, 100 * MIB, MAY_MOVE), 18)
    labels.set({})
    left = {"partly": 16, "shared": 8, "punched": 14, "discarded": 12, "replacing": 2, "replaced": 6, "grown": 18}
    return dict(left, untouched=0, unmapped=0, moved=0)


def swell_with_a_file(mebibytes):
    os.ftruncate(file := os.memfd_create("swelling"), mebibytes * MIB)
    call("munmap", touch(call("mmap", 0, mebibytes * MIB, READ_WRITE, SHARED, file, 0), mebibytes), mebibytes * MIB)
    os.close(file)


def small_mappings(count):
    for _ in range(count):
        touch(mapped("small", 1 / 64), 1 / 128)


call("prctl", 41, 1)  # PR_SET_THP_DISABLE: a huge page would be resident beyond what was touched
print(os.getpid(), flush=True)
for line in sys.stdin:
    print(json.dumps(eval(line)), flush=True)
