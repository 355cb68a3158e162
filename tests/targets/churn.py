"""Starts and ends threads without a pause. Each has its number as its name and as its label."""

import contextvars
import itertools
import threading

labels = contextvars.ContextVar("profile_labels")


def work():
    sum(range(10_000))


def brief(number):
    labels.set({"number": number})
    work()


print("{}", flush=True)
numbers = itertools.count()
while True:
    threads = [threading.Thread(target=brief, args=(n,), name=str(n)) for n in itertools.islice(numbers, 4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
