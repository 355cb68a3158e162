"""Wall profiles that are made up, so that each share is known exactly."""

from stillframe import Profile
from tests.harness import made_profile

RUNNING, BLOCKED, SUSPENDED = ({"state": each} for each in ("running", "blocked", "suspended"))
IDLE = BLOCKED | {"waits_for": "work"}
CHECKOUT, EXPORT = {"endpoint": "/checkout", "trace_id": "a1"}, {"endpoint": "/export", "trace_id": "b2"}
LOOP = "main;BaseEventLoop.run_forever@/usr/lib/python3.12/asyncio/base_events.py;select"


def waiting(what, on=None, state=BLOCKED):
    return state | {"waits_for": what} | ({"waits_on": on} if on else {})


def for_gil(holder, function):
    return {"state": "waiting for the GIL", "held_by": holder, "held_in": function}


def wall_profile(samples):
    """Takes the samples of `made_profile`. Each count stands for 10 ms."""
    profile = Profile([("samples", "count"), ("wall", "nanoseconds"), ("cpu", "nanoseconds")])
    made, data = made_profile(samples)._data, profile._data
    data.share_tables(made)
    data.main, data.duration, data.period = 1, made.duration, made.period
    for (stack, labels), (count, time) in made.totals.items():
        data.add(stack, labels, (count, time, time * (made.labels_of(labels).get("state") == "running")))
    return profile


SHOP = [
    ("serve;checkout", 40, CHECKOUT | RUNNING),
    ("serve;checkout;[garbage collection];__del__", 10, CHECKOUT | RUNNING),
    ("serve;checkout;query", 70, CHECKOUT | waiting("socket", "10.0.0.5:5432")),
    ("serve;checkout", 80, CHECKOUT | for_gil("/export", "render_csv")),
    ("serve;export;render_csv", 90, EXPORT | RUNNING),
    ("serve;export;render_csv", 10, EXPORT | {"state": "waiting for a CPU"}),
    ("serve;next_job", 2700, IDLE),
]
