"""Runs a setuid `id` in a loop, from forks. A line on stdin is answered with how often each user came out."""

import json
import os
import select
import sys
from collections import Counter

BULK = {f"V{number}": "x" * 100 for number in range(2000)}  # which the kernel copies before it looks for a tracer


def become():
    os.execve(sys.argv[1], ["id", "-u"], BULK)


def run():
    ours, theirs = os.pipe()
    if not os.fork():
        os.dup2(theirs, 1)
        become()
    os.close(theirs)
    os.wait()
    with open(ours) as output:
        return output.read().strip()


users = Counter([run()])
print(json.dumps(users), flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    users[run()] += 1
print(json.dumps(users), flush=True)
