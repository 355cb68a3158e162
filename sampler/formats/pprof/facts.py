"""Reads a profile's facts from a pprof's comments: from JSON, or in the first release's files from sentences."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, reduce
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from stillframe.sampler.formats.pprof.write import FACTS_MARK
from stillframe.sampler.model.comments import DROPS, shortfall_of
from stillframe.sampler.model.facts import MAX_LISTED, Facts, Method

_COUNT, _DECIMAL = r"(\d{1,18})", r"(\d{1,18}(?:\.\d{1,18})?(?:e[+-]\d\d)?)"
_CAUSES = {text: cause for cause, (text, _) in DROPS.items()}


def facts_in(comments: list[str]) -> Facts:
    """Several comments can hold facts, because `go tool pprof` keeps the comments of every profile that it merges."""
    found = []
    for text in (each for each in comments if each.startswith(FACTS_MARK)):
        with suppress(ValueError, TypeError, RecursionError):
            found.append(_checked(json.loads(text.removeprefix(FACTS_MARK)), Facts))
    return reduce(Facts.plus, found) if found else _of_sentences(comments)


_hints = cache(get_type_hints)


def _checked(value: Any, kind: Any) -> Any:
    """Converts JSON to the type `kind`, or raises TypeError. Unknown fields, as from a later release, are ignored."""
    shape, parts = get_origin(kind), get_args(kind)
    if hasattr(kind, "_fields") and isinstance(value, dict):
        return kind(**{name: _checked(value[name], each) for name, each in _hints(kind).items() if name in value})
    if shape is UnionType:
        return None if value is None else _checked(value, parts[0])
    if shape is tuple and isinstance(value, list):
        return tuple(_checked(each, parts[0]) for each in value[:MAX_LISTED])
    if shape is Mapping and isinstance(value, dict):
        return {name: _checked(each, parts[1]) for name, each in value.items()}
    if type(value) in (kind, kind is float and int) and (kind is str or 0 <= value < 2**63):
        return value
    raise TypeError


def _with_method(facts: Facts, *fields: Any) -> dict[str, Any]:
    return {"methods": (*facts.methods, Method(*fields))[:MAX_LISTED]}


# The first release's sentences. From the facts so far and the pattern's groups, each function gives the fields to set.
_SENTENCES: dict[str, Callable[..., dict[str, Any]]] = {
    r"stillframe (\S+), (cpu|wall|gil) mode(, read without stops)?": lambda facts, version, mode, unstopped: (
        _with_method(facts, version, mode, "", 0, bool(unstopped))
    ),
    rf"stillframe (\S+), heap, a sample for {_COUNT} bytes": lambda facts, version, size: _with_method(
        facts, version, "heap", "", int(size)
    ),
    rf"stillframe (\S+), event (.*?)(?:, sample rate {_DECIMAL}|, every one)?": lambda facts, version, name, rate: (
        _with_method(facts, version, "event", name, float(rate or 0))
    ),
    rf"samples: {_COUNT} taken, {_COUNT} dropped": lambda _, taken, dropped: {
        "taken": int(taken),
        "drops": {"unknown": int(dropped)},
    },
    rf"dropped: {_COUNT} (.*)": lambda facts, count, text: _with_cause(facts, _CAUSES.get(text, "unknown"), int(count)),
    rf"table full: {_COUNT} .*": lambda _, count: {"unrecorded": int(count), "drops": {}},
    rf"counted: {_COUNT} events by the kernel": lambda _, count: {"counted": int(count)},
    rf"rate: {_DECIMAL} Hz achieved, {_DECIMAL} Hz asked": lambda facts, rate, asked: {
        "rate": float(rate),
        "rates_asked": (float(asked),),
        "ticked_time": 10**9,
    },
    rf"slowed: {_COUNT} ticks .*": lambda _, count: {"skipped_ticks": int(count)},
    "inexact: .*": lambda _: {"is_inexact": True},
    "held: never.*": lambda _: {"stops": 0},
    rf"held: {_DECIMAL} ms in {_COUNT} stops \D+{_COUNT} us, 99th\D+{_COUNT}\D+{_COUNT} us\)": (
        lambda _, held, stops, median, high, longest: {
            "held": round(1e6 * float(held)),
            "stops": int(stops),
            "hold_percentiles": (1000 * int(median), 1000 * int(high)),
            "longest_hold": 1000 * int(longest),
        }
    ),
    rf"start lost: \D*{_DECIMAL} s late": lambda _, late: {"lost_start": round(1e9 * float(late))},
    "markers: the buffer was full.*": lambda _: {"lost_markers": True},
    r"labels: too many, so .*? \[other\] for (.*)": lambda facts, keys: {
        "folded_keys": tuple(dict.fromkeys((*facts.folded_keys, *keys.split(", "))))[:MAX_LISTED]
    },
    rf"live: {_COUNT} samples": lambda _, count: {"live": int(count)},
    rf"unread: {_COUNT} .*": lambda _, count: {"unread": int(count)},
    "probe failed: .*": lambda _: {"has_probe_failed": True},
    "ended: with no shutdown.*": lambda _: {"has_ended_abruptly": True},
    rf"merged from {_COUNT} profiles": lambda _, count: {"parts": max(int(count), 1)},
}


def _with_cause(facts: Facts, cause: str, count: int) -> dict[str, Any]:
    drops = {**facts.drops, "unknown": facts.drops.get("unknown", 0) - count}
    return {"drops": drops | {cause: drops.get(cause, 0) + count}}


def _of_sentences(comments: list[str]) -> Facts:
    if not any(line.startswith("stillframe ") for line in comments):
        return Facts(notes=tuple(comments[:MAX_LISTED]))
    facts = Facts()
    for line in comments[:MAX_LISTED]:
        matches = ((re.fullmatch(pattern, line, re.DOTALL), read) for pattern, read in _SENTENCES.items())
        news = next((read(facts, *found.groups()) for found, read in matches if found), {"notes": (*facts.notes, line)})
        facts = facts._replace(**news)
    facts = facts._replace(drops={cause: count for cause, count in facts.drops.items() if count > 0})
    derived = shortfall_of(facts)
    return facts._replace(notes=tuple(each for each in facts.notes if each not in derived))
