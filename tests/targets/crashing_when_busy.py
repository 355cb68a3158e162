"""Works until stdin ends, and then crashes. Its ballast makes the kernel take many ticks to write the core."""

import ctypes
import os
import select
import sys

ballast = b"x" * (64 << 20)
print(os.getpid(), flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    sum(range(20_000))
ctypes.string_at(8)
