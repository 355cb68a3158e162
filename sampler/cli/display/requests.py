"""The slowest requests, each with the split of its time, as text or as JSON."""

from collections.abc import Iterator, Sequence

from stillframe.sampler.cli.display.tables import group_json, group_name, share
from stillframe.sampler.cli.display.waits import SIDE_BY_SIDE, described
from stillframe.sampler.model.data import OTHER
from stillframe.sampler.model.splits import Part, Split, Splits
from stillframe.sampler.model.text import shortened
from stillframe.sampler.model.units import amount

_PARTS, _LEAST_SHARE = 8, 0.01


def as_text(splits: Splits, keys: Sequence[str], rows: int | None, unit: str) -> Iterator[str]:
    are_traces = "trace_id" in keys
    values, plural = splits.slowest(), "traces" if are_traces else f"values of {' and '.join(map(shortened, keys))}"
    shown = values[:rows]
    if not shown:
        yield f"\nThere are no {plural} among these samples."
        return
    of_all = f" of {len(values):,}" * (not splits.is_thinned)
    which = f"The{f' {len(shown)}' * bool(shown[1:])} slowest{of_all}" if len(shown) < len(values) else "All"
    yield f"\n{which} {plural}, by the time of their threads and tasks ({SIDE_BY_SIDE}):"
    for value, split in shown:
        yield f"\n{group_name(keys, value)}: {amount(split.total, unit)}{_endpoints(split) * ('endpoint' not in keys)}"
        yield from (
            f"{amount(time, unit):>10} {words}" for time, words in described(split, rows and _PARTS, _LEAST_SHARE)
        )
    remarks = []
    if other := sum(split.total for value, split in splits.by_value.items() if OTHER in value):
        remarks.append(f"Another {amount(other, unit)} is of {plural} that were merged into {OTHER} when recorded.")
    if splits.is_thinned and not are_traces:
        remarks.append("Light values were let go to bound memory, so one that came back later has too little time.")
    if len(shown) < len(values):
        remarks.append("There are more: --limit 0 shows all.")
    yield from [""] * bool(remarks) + remarks


def _endpoints(split: Split) -> str:
    for endpoint, time in split.endpoints.most_common(1):
        others = len(split.endpoints) - 1
        more = f" ({share(time, split.endpoints.total())}) and {others} more" * bool(others)
        return f", {group_name(['endpoint'], (endpoint,))}{more}"
    return ""


def as_json(splits: Splits, keys: Sequence[str], rows: int | None) -> list[object]:
    return [
        {
            **group_json(keys, value),
            "endpoint": max(split.endpoints, key=split.endpoints.__getitem__, default=None),
            "total": split.total,
            "parts": [*map(_part_json, split.parts())],
        }
        for value, split in splits.slowest(rows)
    ]


def _part_json(part: Part) -> dict[str, object]:
    fields: dict[str, object] = {**part.cause._asdict(), "time": part.time}
    if holder := part.holder:
        fields |= {"held_by": holder.name, "held_by_time": holder.time}
        fields |= {"held_in": holder.function, "held_in_time": holder.function and holder.function_time}
    return {key: value for key, value in fields.items() if value is not None}
