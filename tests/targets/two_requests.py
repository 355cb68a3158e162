"""Alternates quickly between two functions, each with its own values in context variables."""

import contextvars
import enum
import uuid

request = contextvars.ContextVar("app.request")
facts = contextvars.ContextVar("facts")


class Plan(enum.IntEnum):
    GOLD = 3


class Request:
    def __init__(self, side, number):
        self.side, self.user = side, {"id": number, "roles": ["buyer", side]}


def work_a():
    sum(range(400))


def work_b():
    sum(range(400))


facts.set(
    {
        "scalars": ("größe", b"\xff", -(2**70), 1.5, None, True, uuid.UUID(int=1), Plan.GOLD),
        "set": {1, (2, 3)},
        "object": Request("x", 0),
        "many": list(range(100)),
        "long": "x" * 600,
        "deep": [[[1]]],
    }
)
sides = [(Request("a", 1), work_a), (Request("b", 2), work_b)]
print("{}", flush=True)
while True:
    for value, work in sides:
        request.set(value)
        work()
