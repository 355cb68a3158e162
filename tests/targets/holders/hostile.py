"""usage: hostile.py damaged|changing|turning. Beside INTACT, it has objects that are broken or never keep still."""

import collections
import ctypes
import functools
import gc
import itertools
import os
import random
import sys
import threading
import time

from weighing import say

INTACT = [bytes(1000) for _ in range(5000)]
HEADER = object.__basicsize__


def poke(value, offset, word):
    ctypes.c_uint64.from_address(id(value) + offset).value = word


def peek(value, offset):
    return ctypes.c_uint64.from_address(id(value) + offset).value


def damaged():
    gc.disable()
    chance = random.Random(1)
    noise = (ctypes.c_uint64 * 200_000)(*(chance.getrandbits(44) << 3 for _ in range(200_000)))
    long_list, wild_list, long_bytes, long_tuple = [1], [None] * 200_000, bytes(100), tuple(range(5))
    poke(long_list, HEADER, 1 << 40)
    poke(long_list, HEADER + 16, 1 << 40)
    poke(wild_list, HEADER + 8, ctypes.addressof(noise))
    poke(long_bytes, HEADER, 1 << 42)
    poke(long_tuple, HEADER, (1 << 64) - 1)
    ring = collections.deque(range(1000))
    block = peek(ring, HEADER + 8)
    ctypes.c_uint64.from_address(block + 520).value = block
    poke(ring, HEADER, 1 << 30)
    own_type, wild_dict = type("Broken", (), {})(), {1: 2}
    poke(own_type, HEADER - 8, id(own_type))
    poke(wild_dict, HEADER + 16, ctypes.addressof(noise))
    own_base = type("OwnBase", (), {})
    of_own_base = own_base()
    words = [peek(own_base, at) for at in range(0, type.__basicsize__, 8)]
    poke(own_base, 8 * words.index(id(object)), id(own_base))
    return noise, long_list, wild_list, long_bytes, long_tuple, ring, own_type, wild_dict, of_own_base


def changing():
    rows, table, members = [], {}, set()

    def churn():
        while True:
            for each in range(30_000):
                rows.append([str(each)])
                table[each] = {"name": str(-each)}
                members.add((each, each / 2))
            rows.clear(), table.clear(), members.clear()

    threading.Thread(target=churn, daemon=True).start()
    return rows, table, members


def turning():
    """A full cache, which loses an entry for each that it gains."""
    cached = functools.lru_cache(20_000)(lambda key: bytes(1000))
    for key in range(20_000):
        cached(-1 - key)

    def turn():
        for key in itertools.count():
            cached(key)
            if key % 50 == 0:
                time.sleep(0.0005)

    threading.Thread(target=turn, daemon=True).start()
    return cached


TROUBLE = globals()[sys.argv[1]]()
say(size=sum(map(sys.getsizeof, [INTACT, *INTACT])))
sys.stdin.read()
os._exit(0)
