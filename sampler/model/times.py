"""Parses durations and points in time as people type them. Text that is not understood raises ValueError."""

import re
import time
from contextlib import suppress

MIN_DURATION, MAX_DURATION = 1e-6, 366 * 86_400
NUMBER = r"\+?((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]{1,3})?)"
_UNITS = {
    name: seconds
    for names, seconds in (
        (("us", "µs", "μs"), 1e-6),
        (("ms",), 1e-3),
        (("s", "sec", "secs", "second", "seconds"), 1),
        (("m", "min", "mins", "minute", "minutes"), 60),
        (("h", "hr", "hour", "hours"), 3600),
        (("d", "day", "days"), 86_400),
        (("w", "week", "weeks"), 7 * 86_400),
    )
    for name in names
}


def duration(text: str) -> float:
    """Seconds, from `30`, `0.5`, `30s`, `5m` or `1m30s`."""
    spelled = text.strip().lower()
    if re.fullmatch(NUMBER, spelled):
        spelled += "s"
    part = rf"{NUMBER}\s*([a-zµμ]+)\s*"
    parts = re.findall(part, spelled) if len(text) < 64 and re.fullmatch(f"(?:{part})+", spelled) else []
    if not parts or any(unit not in _UNITS for _, unit in parts):
        raise ValueError(f"{text!r} is not a duration. Give seconds (30, 0.5) or a unit (500ms, 30s, 5m, 2h)")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if not MIN_DURATION <= seconds <= MAX_DURATION:
        raise ValueError(f"{text!r} is out of range. Give a duration between 1us and 366d")
    return seconds


def moment(text: str) -> float:
    """Seconds since the epoch. A time without an offset is local, and a day begins at its midnight."""
    from datetime import date, datetime, timedelta
    from datetime import time as time_of_day

    spelled = text.strip().lower()
    if spelled == "now":
        return time.time()
    if re.fullmatch(r"@?[0-9]{10}(\.[0-9]*)?", spelled):
        return float(spelled.lstrip("@"))
    if re.fullmatch(r"(19|20)[0-9]{2}([0-9]{4})?", spelled):
        raise ValueError(f"{text!r} could be seconds or a date. Give {spelled}s, or a date such as 2026-03-01")
    spelled = re.sub(r"\s*(utc|gmt|z)$", "+00:00", re.sub(r"\b(?<![:.])(?=\d:\d\d)", "0", spelled))
    with suppress(ValueError, OverflowError):
        if day := re.fullmatch(r"(today|yesterday|(?=\d\d:))\s*(\d\d:.*)?", spelled):
            when = date.today() - timedelta(day[1] == "yesterday"), time_of_day.fromisoformat(day[2] or "00:00")
            return datetime.combine(*when).timestamp()
        return datetime.fromisoformat(spelled.upper()).timestamp()
    with suppress(ValueError):
        return time.time() - duration(spelled.removesuffix("ago").removeprefix("-"))
    raise ValueError(f"{text!r} is not a time. Give one such as 2h (ago), yesterday, 14:30 or 2026-03-01T14:30Z")


def utc_text(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
