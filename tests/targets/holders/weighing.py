"""What the targets say of their own heaps, by the interpreter's own account."""

import gc
import json
import os
import sys


def say(**facts):
    os.write(1, f"{json.dumps(facts)}\n".encode())  # in one piece, as forks share the pipe


def weight(*roots):
    """The bytes of all that these lead to, short of classes. Only for objects whose size sys.getsizeof knows."""
    seen, waiting, total = {id(None)}, list(roots), 0
    while waiting:
        each = waiting.pop()
        if id(each) not in seen and not isinstance(each, type):
            seen.add(id(each))
            total += sys.getsizeof(each)
            waiting += [*each, *each.values()] if isinstance(each, dict) else gc.get_referents(each)
    return total
