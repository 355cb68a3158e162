"""usage: release.py work|clock|memory ROUNDS SIZE EXTRA. A job of five steps, of which `render` has EXTRA times more.

A step repeats its work SIZE times, or works for SIZE microseconds of CPU time, or keeps SIZE kilobytes. With one round
the steps follow each other, and with many they are finely mixed. It prints the CPU time that each took.
"""

import json
import re
import sys
import time

TEXT = " ".join(f"word{n % 97} {n}" for n in range(60))
ROWS = [{"id": n, "name": f"row {n}", "tags": ["a", "b"]} for n in range(12)]
kept = []


def parse(count):
    for _ in range(count):
        [int(each) for each in re.findall(r" (\d+)", TEXT)]


def rank(count):
    for _ in range(count):
        sorted(range(250), key=lambda n: n * 7919 % 251)


def price(count):
    for _ in range(count):
        total = 0
        for n in range(500):
            total += n * n % 7


def render(count):
    for _ in range(count):
        text = ""
        for n in range(250):
            text = f"{text[-8:]}{n}"


def save(count):
    for _ in range(count):
        json.loads(json.dumps(ROWS))


def keeper(name):
    scope = {"kept": kept}
    exec(f"def {name}(count):\n    for _ in range(count):\n        kept.append(bytes(1000))", scope)
    return scope[name]


kind, rounds, size, extra = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4])
steps = [parse, rank, price, render, save]
spent = {step.__name__: 0.0 for step in steps}
for step in ([keeper(name) for name in spent] if kind == "memory" else steps) * rounds:
    began, amount = time.process_time(), round(size / rounds * (1 + extra * (step.__name__ == "render")))
    if kind == "clock":
        while time.process_time() - began < amount / 1e6:
            step(10)
    else:
        step(amount)
    spent[step.__name__] += time.process_time() - began
print(json.dumps(spent))
