"""Busy in code that the JIT compiles. Says on which lines it can be, or null if there is no JIT."""

import json
import sys


def hot(turns):
    total = 0
    for number in range(turns):
        total += number & 7
    return total


first = hot.__code__.co_firstlineno
lines = {"body": [*range(first + 1, first + 5)], "call": sys._getframe().f_lineno + 3}
print(json.dumps(lines if sys._jit.is_enabled() else None), flush=True)
while True:
    hot(10**6)
