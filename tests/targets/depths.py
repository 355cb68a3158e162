"""Busy 9,000 frames deep until a line comes on stdin, and then at the top."""

import select
import sys


def descend(depth):
    if depth:
        return descend(depth - 1)
    print("{}", flush=True)
    while not select.select([sys.stdin], [], [], 0)[0]:
        sum(range(100_000))
    return None


sys.setrecursionlimit(10_000)
descend(9000)
print("{}", flush=True)
while True:
    pass
