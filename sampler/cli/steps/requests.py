"""Reads the inputs of `report --requests`, and refuses those that cannot say why a request was slow."""

from argparse import Namespace
from typing import NamedTuple

from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.steps.inputs import (
    NEEDS_WALL,
    inputs_of,
    names_idle,
    some,
    warn_of_missing_labels,
)
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats.gathering import Gathering
from stillframe.sampler.formats.sieve import Sieve
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.idle import WAITS_FOR, without_idle
from stillframe.sampler.model.splits import KEYS, TASK_KEYS, Kind, Splits, has_event_loop

_PIECE_SIZE = 20_000  # less than for functions, as nearly every sum has labels of its own
_KEPT = 1_000


class Requests(NamedTuple):
    keys: list[str]
    splits: Splits
    head: ProfileData  # has the duration and the facts of the whole
    total: int  # of the samples that --where selects
    rest: int  # `total` without the idle time that was set aside
    unfiltered: int
    lacks_awaits: bool
    lacks_waits: bool


def read_requests(arguments: Namespace, rows: int | None) -> Requests:
    keys = arguments.by or ["trace_id"]
    sieve = Sieve(arguments.where, KEYS.union(keys).__contains__, has_lines=False, blanked=TASK_KEYS - {*keys})
    gathering = Gathering(inputs_of(arguments.files, arguments, needs_wall=True), sieve, console.warn)
    splits, total, rest, has_loop = Splits(keys, rows and max(rows, _KEPT)), 0, 0, False
    for piece in gathering.pieces(_PIECE_SIZE):
        if not piece.choose_main("wall") or any(method.kind == "gil" for method in piece.facts.methods):
            raise ProfileError(f"{gathering.inputs[0].name} has {piece.describe_types()}. {NEEDS_WALL}")
        splits.add(shown := piece if names_idle(arguments) else without_idle(piece))
        total, rest, has_loop = total + piece.total(), rest + shown.total(), has_loop or has_event_loop(piece)
    if sieve.keys and "state" not in sieve.keys:
        raise ProfileError(f"no sample has the label state, which says whether a thread ran or waited. {NEEDS_WALL}")
    is_idle = rest == 0 < total
    if not (arguments.by or "trace_id" in sieve.keys or is_idle):
        raise ProfileError(_no_traces(sieve.keys))
    warn_of_missing_labels([gathering], arguments)
    lacks_awaits = (has_loop or "task_name" in sieve.keys) and not sieve.has_suspended
    parts = (part for split in splits.by_value.values() for part in split.parts())
    lacks_waits = WAITS_FOR not in sieve.keys and any(part.cause.kind == Kind.BLOCKED for part in parts)
    return Requests(keys, splits, piece, total, rest, sieve.sums["wall"], lacks_awaits, lacks_waits)


def _no_traces(keys: set[str]) -> str:
    others = sorted(keys - KEYS - {"thread_id", "gc_generation"} | keys & {"endpoint", "task_name"})
    remedy = f"Give --by with a label that tells requests apart. The samples have {some(others)}."
    return f"no sample has a trace_id. {remedy if others else 'Record while the program serves traced requests.'}"
