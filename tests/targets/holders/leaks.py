"""Four ways for a server to leak. `leak` is called for each request, and CHOSEN says which way is open."""

import asyncio
import logging.handlers

CHOSEN, SIZE = [None], 100_000
TASKS = set()


class Session:
    history = []  # noqa: RUF012


def make_counter():
    seen = {}

    def count(body):
        seen[len(seen)] = body

    return count


async def notify(body):
    await asyncio.sleep(1000)


def add_handler(body):
    handler = logging.handlers.BufferingHandler(10)
    handler.buffer.append(logging.makeLogRecord({"msg": body}))
    logging.getLogger("audit").addHandler(handler)


for number in range(40):
    logging.getLogger(f"part{number}")
count = make_counter()
WAYS = {
    "class": lambda body: Session().history.append(body),
    "closure": count,
    "handlers": add_handler,
    "tasks": lambda body: TASKS.add(asyncio.ensure_future(notify(body))),
}
LEFT = [0]


def choose(way, requests):
    CHOSEN[0], LEFT[0] = way, requests


def leak():
    """Returns how many more requests will leak."""
    if LEFT[0]:
        LEFT[0] -= 1
        WAYS[CHOSEN[0]](bytes(SIZE))
    return LEFT[0]
