"""Busy and parked under names that break careless output."""

import contextvars
import functools
import json
import sys
import threading

NAMES = ["a;b", "x\ny", "\x1b[2J", "</script><img src=x onerror=alert(1)>", "=1+1", "\udcff", "计算", "🔥", "\u202e"]
NAMES += ["n" * 100_000]
labels = contextvars.ContextVar("profile_labels")


def named(name):
    def call(then):
        then()

    names = {"co_qualname": name} if sys.version_info >= (3, 11) else {}
    call.__code__ = call.__code__.replace(co_name=name, co_filename=name, **names)
    return call


def park(name):
    labels.set({name: name})
    named(name)(threading.Event().wait)


for name in NAMES:
    threading.Thread(target=park, args=(name,), name=name, daemon=True).start()
print(json.dumps(NAMES), flush=True)
calls = [(named(name), {"endpoint": name, name: name}) for name in NAMES]
while True:
    for call, its_labels in calls:
        labels.set(its_labels)
        call(functools.partial(sum, range(20_000)))
