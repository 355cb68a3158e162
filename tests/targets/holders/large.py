"""usage: large.py CASE COUNT. Builds HEAP, which has about that many entries, and says how much it holds."""

import gc
import sys

from weighing import say, weight


class Order:
    __slots__ = ("items", "product")

    def __init__(self, product=None, items=None):
        self.product, self.items = product, items


def products():
    return [bytes(2000) for _ in range(10_000)]


def direct(count):
    every = products()
    return [every[each % len(every)] for each in range(count)]


def indirect(count):
    return [*map(Order, direct(count))]


def varied(count):
    return [Order(items=[bytes(2 + each * 7919 % 400)]) for each in range(count)]


def circular(count):
    """Each cart has five references, but all come from its own order."""
    orders = []
    for _ in range(count):
        cart = [bytes(300)]
        cart += (Order(cart) for _ in range(3))
        orders.append(Order(cart, cart))
    return orders


def indexed(count):
    """Two lists of different lengths lead to the same products, each through orders of its own."""
    every = [bytes(1000) for _ in range(count // 2)]
    return [*map(Order, every)], {
        each: [Order(every[each] if each < len(every) else None)] for each in range(4 * count)
    }


def contested(count):
    """A longer path, with no small objects on the way, leads to the same products."""
    every = [bytes(1000) for _ in range(count)]
    globals()["INDEX"] = [[[every]]]
    return [*map(Order, every)]


def paired(count):
    every = [bytes(1000) for _ in range(count // 2)]
    return [*map(Order, every * 2)]


def outlier(count):
    heap = {each: bytes(20) for each in range(count)}
    heap[count // 3] = bytes(500_000_000)
    return heap


def hidden(count):
    heap = varied(count)
    heap[count // 3].items.append(b"x" * 100_000_000)
    return heap


def sprinkled(count):
    """A sample is all but sure to meet some of these. They are never touched, so the resident size tells nothing."""
    heap = varied(count)
    for each in heap[:: count // 100]:
        each.items.append(bytes(1_000_000))
    return heap


gc.disable()
build, count = globals()[sys.argv[1]], int(sys.argv[2])
HEAP = build(count)
say(size=weight(HEAP))
for line in sys.stdin:
    more = build(int(line))
    HEAP += more
    size = weight(more)
    del more
    say(size=size)
