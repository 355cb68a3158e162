"""Finds when a cron expression is next due, also across changes of daylight saving time."""

import os
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_GREATEST_SHIFT = timedelta(hours=2)


def normalized(text: str) -> str:
    """Returns the cron expression, with a macro such as @daily expanded. Raises ValueError for a bad one."""
    expression = _MACROS.get(text.strip().lower()) or " ".join(text.split())
    try:
        next(CronSim(expression, datetime.now()))
    except (CronSimError, StopIteration) as error:
        problem = str(error).lower() or "it is never due"
        raise ValueError(
            f"{text!r} is not a schedule: {problem}. Give five cron fields, such as '*/15 * * * *'"
        ) from None
    return expression


def zone_named(name: str | None) -> tzinfo:
    """Returns the machine's own zone for None. Raises ValueError for an unknown name."""
    name = (name or os.environ.get("TZ", "")).strip().removeprefix(":") or "/etc/localtime"
    if name.startswith("/") and os.path.isfile(name):
        with open(name, "rb") as file:
            return ZoneInfo.from_file(file)
    if name.upper() in ("UTC", "UTC0", "/ETC/LOCALTIME"):
        return UTC
    if key := next((each for each in available_timezones() if each.lower() == name.lower()), None):
        return ZoneInfo(key)
    raise ValueError(f"{name!r} is not a known time zone. Give --timezone one such as UTC or Europe/Paris")


def next_run(expression: str, zone: tzinfo, after: float) -> float:
    """A schedule for every hour follows real time. Any other follows the wall clock: a time that comes twice runs
    the first time, and one that is skipped runs as much later as the clocks went forward."""
    now = datetime.fromtimestamp(after, zone)
    if len(CronSim(expression, now).hours) == 24:
        fields = expression.split()
        fields[-4] = "*"  # cronsim follows real time only if the hour is spelled this way
        return next(each.timestamp() for each in CronSim(" ".join(fields), now) if each.timestamp() > after)
    soonest = None
    for wall in CronSim(expression, now.replace(tzinfo=None, fold=0) - _GREATEST_SHIFT):
        due = wall.replace(tzinfo=zone).timestamp()
        if soonest and due > soonest + _GREATEST_SHIFT.total_seconds():
            break
        soonest = min(due, soonest or due) if due > after else soonest
    assert soonest
    return soonest
