"""The heap benchmark's target: it parses, copies and sorts small objects, 20 calls deep, and prints its best time."""

import contextvars
import json
import time

TEXT = json.dumps([{"id": n, "name": f"item {n}", "tags": ["a", "b", str(n)], "price": n * 1.5} for n in range(2000)])


def work():
    items = json.loads(TEXT)
    copies = [{**item, "slug": item["name"].upper().replace(" ", "-")} for item in items]
    return sorted((each["slug"], tuple(each["tags"])) for each in copies)


def descend(depth):
    return descend(depth - 1) if depth else work()


contextvars.ContextVar("profile_labels").set({"endpoint": "/checkout", "tenant": "acme"})
times = []
for _ in range(15):
    began = time.perf_counter()
    for _ in range(10):
        descend(18)
    times.append(time.perf_counter() - began)
print(min(times))
