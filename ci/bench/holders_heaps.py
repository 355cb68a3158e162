"""usage: holders_heaps.py SHAPE MILLIONS. Builds a heap of about that many objects under HEAP, and waits."""

import random
import sys


class Order:
    def __init__(self, number):
        self.number, self.note, self.items = number + 1000, f"order {number}", [float(number)]


class Link:
    __slots__ = ("next", "value")

    def __init__(self, following, value):
        self.next, self.value = following, value


def orders(count):
    return {key: Order(key) for key in range(1000, 1000 + count // 6)}


def outlier(count):
    """One order has 500 MB."""
    heap = orders(count)
    heap[1000 + count // 7].items.append(b"x" * 500_000_000)
    return heap


def numbers(count):
    return [float(each) for each in range(count)]


def scattered(count):
    return {str(each) for each in range(count)}


def documents(count):
    return [{"id": each + 1000, "tags": [str(each), str(-each)], "score": each / 2} for each in range(count // 6)]


def histories(count, length=50):
    """The entries of each list lie all over the heap."""
    lists = [[] for _ in range(count // length)]
    for each in range(count - len(lists)):
        random.choice(lists).append(float(each))
    return lists


def chain(count):
    head = None
    for each in range(count // 2):
        head = Link(head, float(each))
    return head


class Node:
    pass


KINDS = [type(f"Node{each}", (Node,), {}) for each in range(12)]


def syntax(count):
    """A tree of many classes and attributes, so that hardly two objects have the same path."""
    node = random.choice(KINDS)()
    for name in random.sample(["body", "test", "left", "right", "value", "target"], 3) if count > 3 else ():
        setattr(node, name, syntax((count - 1) // 3))
    return node


def tree(count):
    return (tree(count // 2), tree(count - 1 - count // 2)) if count > 2 else float(count)


if __name__ == "__main__":
    import gc

    gc.disable()
    HEAP = globals()[sys.argv[1]](int(1e6 * float(sys.argv[2])))
    print("ready", flush=True)
    sys.stdin.read()
