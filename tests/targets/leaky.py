"""Allocates in known ways: leaky.py SCENARIO. It prints what it keeps, in bytes by function."""

import contextvars
import json
import os
import sys
import threading

labels = contextvars.ContextVar("profile_labels")
kept, truth = [], {}


def churn(rounds):
    for _ in range(rounds):
        [bytes(2000) for _ in range(50)]


def leak(count, size=10_000):
    for _ in range(count):
        kept.append(bytes(size))
    return count * sys.getsizeof(kept[-1])


def tiny(count):
    slots = [None] * count
    for at in range(count):
        slots[at] = bytes(7)
    kept.append(slots)
    return count * sys.getsizeof(slots[0]) + sys.getsizeof(slots)


def middling():
    return leak(300, 60_000)


def huge():
    kept.append(bytes(300_000_000))
    return 300_000_000


def regrown(count, final):
    total = 0
    for _ in range(count):
        buffer = bytearray()
        while len(buffer) < final:
            buffer += b"x" * (final // 40)
        kept.append(buffer)
        total += sys.getsizeof(buffer)
    return total


def shrunk(count):
    for _ in range(count):
        kept.append(bytearray(100_000))
        del kept[-1][10_000:]
    return count * sys.getsizeof(kept[-1])


def in_thread(name):
    labels.set({"tenant": name})
    for _ in range(40):
        churn(5)
        leak(25)


def main(scenario):
    if scenario == "leak":
        for _ in range(100):
            labels.set({"endpoint": "/search"})
            churn(200)
            labels.set({"endpoint": "/upload", "trace_id": os.urandom(16).hex()})
            truth["leak"] = truth.get("leak", 0) + leak(200)
    elif scenario == "sizes":
        truth.update(tiny=tiny(400_000), middling=middling(), huge=huge())
        truth.update(regrown=regrown(1000, 20_000), shrunk=shrunk(2000))
    elif scenario == "threads":
        threads = [threading.Thread(target=in_thread, args=(name,)) for name in "abcd"]
        for thread in threads:
            thread.start()
        for _ in range(5):
            if not (child := os.fork()):
                kept.clear()
                huge()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        for thread in threads:
            thread.join()
    elif scenario == "code":
        for number in range(100):
            scope = {"kept": kept}
            exec(f"def made{number}():\n kept.append(bytes({1_000_000 + number}))\nmade{number}()", scope)
            scope.clear()
    else:
        labels.set({"tenant": "acme"})
        print(os.getpid(), flush=True)
        for line in sys.stdin:
            print(json.dumps(eval(line)), flush=True)
    print(json.dumps(truth), flush=True)


main(sys.argv[1])
