"""Parsers for the values of flags, as people type them. Each raises ArgumentTypeError with a cause and a remedy."""

import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from stillframe.sampler import formats
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.model import times
from stillframe.sampler.model.times import NUMBER
from stillframe.sampler.record.limits import MAX_RATE, MIN_RATE

if TYPE_CHECKING:
    from stillframe.attach.labels.plans import Source
    from stillframe.attach.process.perf import EventName
    from stillframe.sampler.model.analysis import Focus
    from stillframe.sampler.model.conditions import Condition

_Value = TypeVar("_Value")


def _checked(parse: Callable[..., _Value], *texts: str) -> _Value:
    try:
        return parse(*texts)
    except (ValueError, ProfileError) as error:
        raise ArgumentTypeError(str(error)) from None


duration, moment = partial(_checked, times.duration), partial(_checked, times.moment)


def delay(text: str) -> float:
    return 0.0 if re.fullmatch(r"0+\s*[smh]?", text.strip().lower()) else duration(text)


def interval(text: str) -> float:
    """Parses the time between two repeats of something."""
    if (seconds := duration(text)) < 0.01:
        raise ArgumentTypeError(f"{text!r} is too short. Give at least 10ms")
    return seconds


def rate(text: str) -> float:
    match = re.fullmatch(rf"{NUMBER}\s*(k?)(?:hz)?", text.strip().lower())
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
    from stillframe.attach.labels.planning import compile_label

    key, _, path = text.partition("=")
    _checked(compile_label, key, path)
    return key.strip(), path


def label_file(text: str) -> "Source":
    from stillframe.attach.labels.sources import load

    return _checked(load, text.strip())


def output(text: str) -> str:
    _checked(formats.format_of, text)
    return text


def page(text: str) -> str:
    if not text.lower().endswith(".html"):
        raise ArgumentTypeError(f"{text!r} is not a page, and only a page can show a difference. End it in .html")
    return text


def condition(text: str) -> "Condition":
    from stillframe.sampler.model.conditions import Condition

    key, operator, value, *_ = (part.strip() for part in [*re.split("(!?[=~])", text, maxsplit=1), "", ""])
    if not key or not operator:
        raise ArgumentTypeError(
            f"{text!r} is not KEY=VALUE, KEY!=VALUE or KEY~GLOB. Name a label and its value, as in tenant=acme"
        )
    return Condition(key, operator, value)


def function(text: str) -> "Focus":
    from stillframe.sampler.model.analysis import Focus

    if not text.strip():
        raise ArgumentTypeError("it is blank. Name a function, such as checkout, Cart.total or views.py:checkout")
    return Focus(text.strip())


def count(text: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,18}", text.strip()):
        raise ArgumentTypeError(f"{text!r} is not a count. Give a whole number, such as 20")
    return int(text)


def percentage(text: str) -> float:
    """Returns 0.05 for `5%` or `5`."""
    match = re.fullmatch(rf"{NUMBER}\s*(%?)", text.strip().lower())
    if not match or float(match[1]) > 1e6:
        raise ArgumentTypeError(f"{text!r} is not a percentage. Give one such as 5%")
    if not match[2] and 0 < float(match[1]) < 1:
        raise ArgumentTypeError(
            f"{text!r} could be a share or a percentage. Give {match[1]}% or {100 * float(match[1]):g}%"
        )
    return float(match[1]) / 100


def word(text: str) -> str:
    return text.strip().lower()


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def load(text: str) -> float:
    """Parses a share of one CPU core, which cannot be zero."""
    if not (share := percentage(text)):
        raise ArgumentTypeError(f"{text!r} leaves no room. Give a percentage of a core, such as 5%")
    return share


def size(text: str) -> int:
    """Returns bytes. As in Kubernetes, kB and MB are powers of 1000, and KiB and Mi of 1024. So is a bare K or M."""
    match = re.fullmatch(rf"{NUMBER}\s*([kmgt]?)(i?)(b?)", text.strip().lower())
    base = 1000 if match and match[4] and not match[3] else 1024
    if not match or not 1 <= (bytes_ := float(match[1]) * base ** " kmgt".index(match[2] or " ")) <= 1 << 40:
        raise ArgumentTypeError(f"{text!r} is not a size. Give bytes, up to 1TiB, such as 4096, 512KiB or 2GB")
    return int(bytes_)


def pattern(text: str) -> re.Pattern[str]:
    try:
        if text.strip():
            return re.compile(text)
        raise re.error("it is empty")
    except (re.error, OverflowError, RecursionError) as error:
        raise ArgumentTypeError(f"{text!r} is not a regular expression: {error}. Give one such as 'app\\.py'") from None


def address(text: str) -> tuple[str, int]:
    host, _, port = text.strip().lower().removeprefix("http://").rstrip("/").rpartition(":")
    if not re.fullmatch("[0-9]{1,5}", port) or int(port) > 65_535:
        raise ArgumentTypeError(f"{text!r} is not an address. Give PORT or HOST:PORT, such as 127.0.0.1:6060")
    return host.strip("[]") or "127.0.0.1", int(port)


def schedule(text: str) -> str:
    from stillframe.sampler.agent.schedule import normalized

    return _checked(normalized, text)


def backend(text: str) -> tuple[str, object]:
    from stillframe.sampler.sinks.push.addresses import protocol_of

    return _checked(protocol_of, text)


def header(text: str) -> tuple[str, str]:
    """Parses an HTTP header. The error does not quote it, as it may be a secret."""
    if not (match := re.fullmatch(r"([\w-]+)\s*[:=]\s*([ -~]+)", text.strip(), re.ASCII)):
        raise ArgumentTypeError("it is not a header. Give NAME: VALUE, in ASCII on one line")
    return match[1], match[2]


def readable(path: str) -> str:
    secret_file(path)
    return path


def secret_file(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            if text := file.read(1 << 20).strip():
                return text
        problem = "it is empty"
    except OSError as error:
        problem = str(error.strerror)
    except UnicodeError:
        problem = "it is not UTF-8"
    raise ArgumentTypeError(f"cannot use {path}: {problem}. Give a text file that this user may read")


def header_file(path: str) -> list[tuple[str, str]]:
    return [header(line) for line in secret_file(path).splitlines() if line.strip()]


def untimed_output(text: str) -> str:
    if text.lower().endswith(".gecko.json"):
        raise ArgumentTypeError("Firefox Profiler's format holds only time. End the name in .html or .pb.gz")
    return output(text)


def heap_output(text: str) -> str:
    return text if re.search(r"(?<!\.gecko)\.json$", text.lower()) else untimed_output(text)


def _between(text: str, number: int, least: int, most: int) -> int:
    if not least <= number <= most:
        raise ArgumentTypeError(f"{text!r} is out of range. Give from {least} to {most}")
    return number


def depth(text: str) -> int:
    from stillframe.sampler.api.heap import MAX_DEPTH

    return _between(text, count(text), 1, MAX_DEPTH)


def table_size(text: str) -> int:
    from stillframe.attach.heap.table import MAX_CAPACITY
    from stillframe.sampler.api.heap import MIN_TABLE_SIZE

    return _between(text, size(text), MIN_TABLE_SIZE, MAX_CAPACITY)


def every(text: str) -> int:
    return _between(text, count(re.sub(r"(?<=[0-9])[,_](?=[0-9]{3}\b)", "", text)), 1, 1 << 40)


def event(text: str) -> "EventName":
    from stillframe.attach.process.perf import parse_event

    return _checked(parse_event, text)


def app_event(text: str) -> str:
    if (found := event(text)).kind != "app":
        raise ArgumentTypeError(f"the agent collects only app:NAME. Use `stillframe events` for {found}")
    return found.name
