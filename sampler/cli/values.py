"""The values that flags take, as people type them."""

import re
from argparse import ArgumentTypeError

from attach.plans import compile_label
from sampler import formats
from sampler.errors import ProfileError
from sampler.options import MAX_DURATION, MAX_RATE, MIN_DURATION, MIN_RATE

_NUMBER = r"\+?((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]{1,3})?)"
_UNITS = {
    name: seconds
    for names, seconds in (
        (("us", "µs", "μs"), 1e-6),
        (("ms",), 1e-3),
        (("s", "sec", "secs", "second", "seconds"), 1),
        (("m", "min", "mins", "minute", "minutes"), 60),
        (("h", "hr", "hour", "hours"), 3600),
        (("d", "day", "days"), 86_400),
    )
    for name in names
}


def duration(text: str) -> float:
    """Seconds, from `30`, `0.5`, `30s`, `5m` or `1m30s`."""
    spelled = text.strip().lower()
    if re.fullmatch(_NUMBER, spelled):
        spelled += "s"
    part = rf"{_NUMBER}\s*([a-zµμ]+)\s*"
    parts = re.findall(part, spelled) if len(text) < 64 and re.fullmatch(f"(?:{part})+", spelled) else []
    if not parts or any(unit not in _UNITS for _, unit in parts):
        raise ArgumentTypeError(f"{text!r} is not a duration. Give seconds (30, 0.5) or a unit (500ms, 30s, 5m, 2h)")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if not MIN_DURATION <= seconds <= MAX_DURATION:
        raise ArgumentTypeError(f"{text!r} is out of range. Give a duration between 1us and 366d")
    return seconds


def interval(text: str) -> float:
    """Of something that repeats."""
    if (seconds := duration(text)) < 0.01:
        raise ArgumentTypeError(f"{text!r} is too short. Give at least 10ms")
    return seconds


def rate(text: str) -> float:
    match = re.fullmatch(rf"{_NUMBER}\s*(k?)(?:hz)?", text.strip().lower())
    hertz = float(match[1]) * (1000 if match[2] else 1) if match else 0
    if not MIN_RATE <= hertz <= MAX_RATE:
        raise ArgumentTypeError(f"{text!r} is not a rate. Give samples a second, from {MIN_RATE} to {MAX_RATE}")
    return hertz


def pid(text: str) -> int:
    if len(text.split()) > 1:
        raise ArgumentTypeError(f"{text!r} is more than one PID. Give one; --subprocesses adds its children")
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", text.strip()):
        raise ArgumentTypeError(f"{text!r} is not a PID. Give a positive number, as `pgrep -af python` prints")
    return int(text)


def label(text: str) -> tuple[str, str]:
    key, _, path = text.partition("=")
    try:
        compile_label(key, path)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
    return key.strip(), path


def output(text: str) -> str:
    try:
        formats.format_of(text)
    except ProfileError as error:
        raise ArgumentTypeError(str(error)) from None
    return text


def page(text: str) -> str:
    if not text.lower().endswith(".html"):
        raise ArgumentTypeError(f"{text!r} is not a page, and only a page can show a difference. End it in .html")
    return text


def condition(text: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE. Name a label and its value, as in tenant=acme")
    is_id = key in ("trace_id", "span_id") and re.fullmatch("[0-9a-fA-F]{16}|[0-9a-fA-F]{32}", value.replace("-", ""))
    return key, value.replace("-", "").lower() if is_id else value


def count(text: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,18}", text.strip()):
        raise ArgumentTypeError(f"{text!r} is not a count. Give a whole number, such as 20")
    return int(text)


def percentage(text: str) -> float:
    """As a share, from `5%` or `5`."""
    match = re.fullmatch(rf"{_NUMBER}\s*(%?)", text.strip().lower())
    if not match or float(match[1]) > 1e6:
        raise ArgumentTypeError(f"{text!r} is not a percentage. Give one such as 5%")
    if not match[2] and 0 < float(match[1]) < 1:
        raise ArgumentTypeError(
            f"{text!r} could be a share or a percentage. Give {match[1]}% or {100 * float(match[1]):g}%"
        )
    return float(match[1]) / 100


def word(text: str) -> str:
    return text.strip().lower()
