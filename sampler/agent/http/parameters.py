"""Reads the values of a request's query. A value that is not understood raises ValueError."""

import re
import time
from collections.abc import Collection

from stillframe.sampler.agent.http.server import Request
from stillframe.sampler.model import times
from stillframe.sampler.sinks.store.query import Window

_SHORTEST_RANGE = 0.0009  # a millisecond, less the rounding of two times


def choice(request: Request, key: str, choices: Collection[str], default: str) -> str:
    if (value := request.query.get(key, default)) not in choices:
        raise ValueError(f"{key} cannot be {value!r}. Give one of {', '.join(choices)}")
    return value


def pid(request: Request) -> int | None:
    if (text := request.query.get("pid")) and not re.fullmatch("[0-9]{1,10}", text):
        raise ValueError(f"{text!r} is not a process id. Give one number")
    return int(text) if text else None


def window(request: Request, prefix: str = "") -> Window:
    now, (first, last) = time.time(), (prefix + end for end in Window._fields)
    since, until = (_moment(request.query[key]) if key in request.query else None for key in (first, last))
    if since is not None and since >= now:
        remedy = "Give an earlier time, such as 1h"
        raise ValueError(f"{first} is not in the past: it is now {times.utc_text(now)}. {remedy}")
    if since is not None and until is not None and until - since < _SHORTEST_RANGE:
        raise ValueError(f"the range {Window(since, until)} ends before it begins. Give {first} the earlier time")
    return Window(since, until)


def _moment(text: str) -> float:
    """Restores the + of an offset from UTC, which decoding the query has turned into a space."""
    return times.moment(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d(?::?\d\d)?)$", r"\1+\2", text))


def seconds(request: Request, default: float, most: float) -> float:
    given = times.duration(request.query["seconds"]) if "seconds" in request.query else default
    if given > most:
        raise ValueError(f"seconds is over the limit. Ask for at most {most:g}")
    return given
