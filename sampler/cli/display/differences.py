"""A comparison as text and as JSON."""

from collections.abc import Iterator, Sequence

from stillframe.sampler.cli.display.crossing import crossed
from stillframe.sampler.cli.display.holders import changes_as_json, changes_as_text, text_of
from stillframe.sampler.cli.display.listing import function_json
from stillframe.sampler.cli.display.tables import (
    HEADINGS,
    MAX_GROUPS,
    Shape,
    group_json,
    group_name,
    name_of,
    quantity_of,
)
from stillframe.sampler.model.analysis import Function, is_listed
from stillframe.sampler.model.comparison.changes import Change, Comparison, FunctionChange, GroupChange
from stillframe.sampler.model.comparison.heading import SIDES, TOGETHER, Heading
from stillframe.sampler.model.comparison.holders import HolderComparison
from stillframe.sampler.model.comparison.noise import NOISE, resolution_of
from stillframe.sampler.model.comparison.verdict import excesses_in
from stillframe.sampler.model.text import printable
from stillframe.sampler.model.units import amount


def remarks_of(comparison: Comparison, by: Sequence[str]) -> Iterator[str]:
    """Says which groups moved as a whole. This is for the flame graph, which has no line of text for each group."""
    groups = [("the profile", comparison.overall)] + [
        (group_name(by, each.values), each) for each in comparison.groups[:MAX_GROUPS] if by
    ]
    return (f"Everything in {name} {TOGETHER}." for name, group in groups if group.moved_together)


def as_json(heading: Heading, comparison: Comparison, shape: Shape) -> dict[str, object]:
    def change(each: Change) -> dict[str, object]:
        return {"before": round(each.before), "after": round(each.after), "noise": each.is_noise}

    def function(each: FunctionChange) -> dict[str, object]:
        own = {} if each.function.role else {"self": change(each.own)}
        return function_json(each.function) | own | {"total": change(each.total), "status": each.total.status}

    def group(each: GroupChange) -> dict[str, object]:
        head = group_json(shape.by, each.values) | {"total": change(each.total)}
        head["moved_together"] = each.moved_together
        if isinstance(comparison, HolderComparison):
            head["holders"] = changes_as_json(comparison.holders_in(each))
        return head | {role or "functions": [*map(function, _listed(each, role, shape))] for role in shape.roles}

    name, unit = heading.heads[1].value_types[heading.heads[1].main]
    sides = {
        side: {"name": path, "duration": head.duration, "facts": head.facts.as_json()}
        for side, path, head in zip(SIDES, heading.names, heading.heads, strict=True)
    }
    return sides | {
        "where": heading.where.as_json(),
        "scaled_by": heading.scaling.basis,
        "scale": heading.scaling.factor,
        "paired": heading.is_pair,
        "type": name,
        "unit": unit,
        "total": change(comparison.overall.total),
        "moved_together": comparison.overall.moved_together,
        "groups": [*map(group, comparison.groups or [comparison.overall])],
    }


def as_text(heading: Heading, comparison: Comparison, shape: Shape, limit: int | None) -> Iterator[str]:
    profile, by = heading.heads[1], shape.by
    unit = profile.value_types[profile.main].unit

    def growth(change: Change) -> str:
        return "~" * change.is_noise + amount(change.growth, unit, "+")

    def describe(title: str, group: GroupChange, rows: int | None) -> Iterator[str]:
        before, after = (total := group.total)[:2]
        ratio = _ratio(total) + ", within noise" * total.is_noise
        yield f"\n{title}: {amount(before, unit)} -> {amount(after, unit)} ({ratio})"
        if isinstance(comparison, HolderComparison):
            yield from changes_as_text(comparison.holders_in(group), rows, unit)
            return
        if group.moved_together:
            yield f"Everything in it {TOGETHER}."
        for role in shape.roles:
            changes, by_total = _listed(group, role, shape), shape.by_total or bool(shape.focus)
            if shape.focus:
                changes = changes[:rows]
            else:
                grew = _leading([each for each in changes if _trend(each, by_total) > 0], rows, by_total)
                shrank = _leading([each for each in changes if _trend(each, by_total) < 0][::-1], rows, by_total)
                changes = [*grew, *shrank[::-1]]
            if changes:
                first, last = ("total", "self" * (not role)) if by_total else ("self", "total")
                yield f"{first:>11} {'before':>10} {'after':>10} {last:>11}  {HEADINGS[role]}"
            for each in changes:
                main, other = (each.total, each.own) if by_total else (each.own, each.total)
                sides = f"{amount(main.before, unit):>10} {amount(main.after, unit):>10}"
                name = name_of(each.function) + f"  [{each.total.status}]" * bool(each.total.status)
                yield f"{growth(main):>11} {sides} {growth(other) * (not role):>11}  {name}"

    yield from map(printable, heading.lines())
    yield from describe(f"All {quantity_of(profile)}", comparison.overall, 10 if limit is None else limit or None)
    groups = comparison.groups if by else []
    totals = {each.values: each.total for each in groups}
    sizes = {values: total.before + total.after for values, total in totals.items()}
    yield from crossed(by, sizes, lambda cell: growth(Change(*map(sum, zip(*(totals[x] for x in cell), strict=True)))))
    shown = groups[: None if limit == 0 else MAX_GROUPS]
    for group in shown:
        yield from describe(group_name(by, group.values), group, 3 if limit is None else limit or None)
    more = f" There are {len(groups) - len(shown)} more groups: --limit 0 shows all." * (len(shown) < len(groups))
    least = max(map(resolution_of, heading.heads))
    floor = f", or under {amount(least, unit)}" * bool(least)
    yield f"\n~ marks a change within sampling noise ({NOISE} standard deviations){floor}.{more}"


def _ratio(change: Change) -> str:
    if not change.before:
        return "new" if change.after else "none"
    return f"{change.growth / change.before:+.1%}" if change.after else "gone"


def _listed(group: GroupChange, role: str, shape: Shape) -> list[FunctionChange]:
    """From the one that grew most to the one that shrank most. A focus's rows are by the size of their change."""
    changes = [each for each in (*group.functions, *group.neighbours) if is_listed(each.function, role, shape.focus)]
    if shape.focus:
        return sorted(changes, key=lambda each: -abs(each.total.growth))
    return sorted(changes, key=lambda each: -each.total.growth) if shape.by_total else changes


def _trend(change: FunctionChange, by_total: bool) -> float:
    """Returns the growth in self time, or in total time for a new or gone function that only calls others."""
    if by_total:
        return change.total.growth
    return change.own.growth or (change.total.growth if change.total.status else 0)


def _leading(changes: list[FunctionChange], rows: int | None, by_total: bool) -> list[FunctionChange]:
    """Returns the first `rows` changes. Those whose time changed within noise may fill a third of the rows,
    and another third if they are new or gone."""
    if rows is None:
        return changes
    left_out: set[Function] = set()
    doubtful = [each for each in changes if (each.total if by_total else each.own).is_noise]
    for is_marked in False, True:
        noise = [each.function for each in doubtful if bool(each.total.status) == is_marked]
        left_out.update(noise[max(rows // 3, 1) :])
    return [each for each in changes if each.function not in left_out][:rows]


def excesses_of(comparison: Comparison, by: Sequence[str], threshold: float) -> Iterator[str]:
    """Says what grew, beyond noise, by over `threshold` of its group. A new group is measured against the total."""
    overall = comparison.overall
    for name, group in [("all", overall), *((group_name(by, each.values), each) for each in comparison.groups if by)]:
        base, of = (group.total.before, name) if group.total.before else (overall.total.before, "all")
        for part, growth, cause in _excesses(comparison, group, threshold * base):
            who = part or name
            size = f"by {growth / base:.1%}" + f" of {of}" * (who != of) if base else "from nothing"
            text = (
                f"{'the total' if who == 'all' else who} grew {size}, which is over --threshold {100 * threshold:g}%."
            )
            if cause:
                text += f" Most of that is in {cause}."
            yield text + f" Everything in it {TOGETHER}." * (group.moved_together and not part)


def _excesses(comparison: Comparison, group: GroupChange, allowed: float) -> Iterator[tuple[str, float, str]]:
    """The name of each part that grew by too much, or none for the total; its growth; and the name of its cause."""
    if not isinstance(comparison, HolderComparison):
        for function, growth, cause in excesses_in(group, allowed):
            yield name_of(function) if function else "", growth, name_of(cause) if cause else ""
        return
    changes = [(text_of(each.path), each.total) for each in comparison.holders_in(group)]
    for name, change in *changes, ("", group.total):
        if not change.is_noise and change.growth > allowed:
            yield name, change.growth, ""
