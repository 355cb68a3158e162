"""Reads folded text, including the dialects of py-spy, Austin and CPython's sampler."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from typing import TextIO

from stillframe.sampler.formats.limits import MAX_BYTES, MAX_DEPTH, TOO_DEEP, TOO_LARGE, Unreadable
from stillframe.sampler.formats.sieve import Sieve
from stillframe.sampler.model.data import SAMPLES, ProfileData, ValueType

MAX_LINE = 64 << 20
_COUNT = re.compile(r"\+?[0-9]{1,19}(?:\.[0-9]{0,19})?(?:[eE]\+?[0-9]{1,2})?")
_AMBIGUOUS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")  # the point could be a thousands separator
_AUSTIN_THREAD = re.compile(r"P(\d+);T(?:\d+:)?(\w+)(?:;|$)")
_CPYTHON_THREAD = re.compile(r"tid:(\d+)(?:;|$)")


def read_folded(text: TextIO, sieve: Sieve) -> ProfileData:
    notes: dict[str, str] = {}
    profile = ProfileData([SAMPLES])
    location_of = cache(lambda name: profile.location(*_parse(name.strip()), 0))
    is_austin = has_samples = False
    for number, line in _lines(text):
        if line.startswith("#"):
            key, _, value = line[1:].partition(":")
            notes[key.strip().lower()] = value.strip().lower()
            continue
        if not has_samples and (is_austin := "austin" in notes and bool(_AUSTIN_THREAD.match(line.split()[0]))):
            profile.value_types, profile.main = (*profile.value_types, _austin_type(notes)), 1
        *stack, count = line.rsplit(None, 1)
        weight, labels, frames = _count(count, number), {}, "".join(stack)
        if thread := _AUSTIN_THREAD.match(frames):
            labels = {"pid": thread[1], "thread_id": thread[2]}
        elif thread := _CPYTHON_THREAD.match(frames):
            labels = {"thread_id": thread[1]}
        names = frames[thread.end() if thread else 0 :].split(";")
        if len(names) > MAX_DEPTH:
            raise Unreadable(TOO_DEEP)
        values, has_samples = (1, 1000 * weight) if is_austin else (weight,), True
        for (name, _), amount in zip(profile.value_types, values, strict=True):
            sieve.sums[name] += amount
        if (label_set := sieve.label_set(profile, labels)) is not None:
            profile.add(profile.stack_of([location_of(name) for name in names if name]), label_set, values)
    if not has_samples:
        raise Unreadable("it has no samples. Record again, while the target works.")
    if is_austin:
        profile.period, profile.duration = (_microseconds(notes, key) for key in ("interval", "duration"))
    return profile


def _lines(text: TextIO) -> Iterator[tuple[int, str]]:
    size = 0
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
        if len(line) == MAX_LINE:
            raise Unreadable(f"line {number} is over {MAX_LINE >> 20} MiB long. Give pprof or folded text.")
        if (size := size + len(line)) > MAX_BYTES:
            raise Unreadable(TOO_LARGE)
        if line := line.strip().lstrip("\ufeff"):  # files joined by `cat` each keep their BOM
            yield number, line


def _count(word: str, line: int) -> int:
    if word.isdecimal() and len(word) < 19:
        return int(word)
    if _COUNT.fullmatch(word) and not _AMBIGUOUS.fullmatch(word) and (count := Decimal(word)) == int(count) < 2**63:
        return int(count)
    raise Unreadable(
        f"line {line} ends in {word[-40:]!r}, not in a whole count. "
        "Give pprof, or folded text with lines such as `main;work 12`, and check that it is not cut off."
    )


def _austin_type(notes: dict[str, str]) -> ValueType:
    if (mode := notes.get("mode", "wall")) not in ("wall", "cpu"):
        raise Unreadable(f"Austin wrote it in {mode[:20]} mode. Record with Austin's wall or CPU mode.")
    return ValueType(mode, "nanoseconds")


def _microseconds(notes: dict[str, str], key: str) -> int:
    text = notes.get(key, "")
    return 1000 * int(text) if text.isdecimal() and len(text) < 16 else 0


def _parse(name: str) -> tuple[str, str, int]:
    """`function (file:line)`, `function (file.py)` or `file:function:line`. Anything else is just a name."""
    function, opening, place = name.partition(" (")
    if opening and place.endswith(")"):
        file, _, line = place[:-1].rpartition(":")
        if file and _is_line(line):
            return function, file, int(line)
        if place.endswith((".py)", ">)")):
            return function, place[:-1], 0
    parts = name.rsplit(":", 2)
    if len(parts) == 3 and parts[1] and _is_line(parts[2]) and not parts[0].endswith(":"):
        return parts[1], parts[0], int(parts[2])
    return name, "", 0


def _is_line(text: str) -> bool:
    return text.isdecimal() and len(text) < 10
