"""usage: cache.py COUNT... A cache that gains this many entries at the start, and then at each line of input."""

import os
import sys

from weighing import say

CACHE = {}


def remember(count):
    for _ in range(count):
        CACHE[f"secret-key-{len(CACHE)}"] = b"secret-value".ljust(1000)


if os.environ.get("FORKS"):
    for _ in range(int(os.environ["FORKS"])):
        if not os.fork():
            remember(3000)
            say(pid=os.getpid())
            sys.exit(sys.stdin.read())

for count in map(int, sys.argv[1:]):
    remember(count)
    say(pid=os.getpid(), size=sum(map(sys.getsizeof, [CACHE, *CACHE, *CACHE.values()])))
    sys.stdin.readline()
