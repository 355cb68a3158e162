"""Records its own events. Each line on stdin is a number of rounds; a forked child has one of its own."""

import contextvars
import os
import sys

import stillframe

queries, connections = stillframe.EventProfile("queries", "seconds"), stillframe.EventProfile("connections")
contextvars.ContextVar("profile_labels").set({"tenant": "acme"})


def query():
    queries.event(0.25)
    connections.add(object())


query()
if not os.fork():
    query()
    os._exit(0)
os.wait()
print("{}", flush=True)
for line in sys.stdin:
    for _ in range(int(line)):
        query()
    print("{}", flush=True)
