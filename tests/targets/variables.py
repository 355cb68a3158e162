"""Parks with locals of every common kind."""

import sys
import uuid


class Trap:
    def __repr__(self):
        sys.exit("called")


def outer(argument, captured):
    def inner(*rest, **options):
        text, data, number, real, nothing = "größe\n", b"\xff", -(2**70), 1.5, None  # noqa: F841
        nested = {"a": [1, (2,), {3}], 4: {"b": {"c": {"d": 1}}}}  # noqa: F841
        empty, many, long = [(), {}, set(), frozenset()], list(range(100)), "x" * 10_000  # noqa: F841
        cycle, trap, key, gone = [], Trap(), uuid.UUID(int=1), 1  # noqa: F841
        cycle.append(cycle)
        del gone
        print("{}", flush=True) or sys.stdin.read() or captured

    inner(1, flag=True)


outer("first", "second")
