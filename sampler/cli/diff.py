"""`stillframe diff`"""

import json
from argparse import Namespace
from collections.abc import Iterator

from sampler import transform
from sampler.cli import console
from sampler.cli.inputs import load_sides, narrowed, require_store
from sampler.cli.tables import amount, group_name, kind_of, name_of
from sampler.comparison import NOISE, Change, Comparison, FunctionChange, GroupChange, scale_of
from sampler.model import ProfileData
from sampler.output import Output
from sampler.text import printable

_MAX_GROUPS = 20


def run(arguments: Namespace) -> int:
    output = Output(arguments.output) if arguments.output else None
    paths = arguments.before, arguments.after or arguments.before
    require_store(paths, arguments)
    sides = load_sides(arguments.before, arguments.after, arguments)
    wholes = [*sides.values()]
    transform.require_same_types(wholes, paths)
    before, after = narrowed(wholes, arguments)
    comparison = Comparison(before, after, scale_of(wholes[0], wholes[1]))
    notes = [*_notes(comparison, sides)]
    if output:
        from sampler.formats.html import encode_changes

        output.write_encoded(encode_changes(comparison.profile, comparison.changes, notes, NOISE))
        console.say(f"Wrote {output.path}")
    (overall,) = comparison.groups(None)
    groups = comparison.groups(arguments.by) if arguments.by else []
    if arguments.json:
        print(json.dumps(_as_json(comparison, overall, groups)))
    else:
        print("\n".join(_as_text(comparison.profile, notes, overall, groups, arguments)))
    if arguments.threshold is None:
        return 0
    excesses = [*_excesses(overall, groups, arguments)]
    for excess in excesses[:_MAX_GROUPS]:
        console.error(f"{excess}, which is over --threshold {100 * arguments.threshold:g}%.")
    return int(bool(excesses))


def _notes(comparison: Comparison, sides: dict[str, ProfileData]) -> Iterator[str]:
    for side, profile in sides.items():
        over = f", {amount(profile.duration, 'nanoseconds')}" * bool(profile.duration)
        yield "; ".join([f"{side}{over}", *profile.caveats()])
    if comparison.basis == "duration":
        yield f"Before is scaled by {comparison.scale:.3g}, to the duration of after."
    elif comparison.basis == "total":
        yield f"A duration is unknown, so only shares are compared: before is scaled by {comparison.scale:.3g}."


def _as_json(comparison: Comparison, overall: GroupChange, groups: list[GroupChange]) -> dict[str, object]:
    def change(each: Change) -> dict[str, object]:
        return {"before": round(each.before), "after": round(each.after), "noise": each.is_noise}

    def group(each: GroupChange) -> dict[str, object]:
        functions = [
            {"function": function.name, "file": function.file, "self": change(own), "total": change(total)}
            for function, own, total in each.functions
        ]
        return {"label": each.label, "total": change(each.total), "functions": functions}

    name, unit = comparison.profile.value_types[comparison.profile.main]
    head = {"type": name, "unit": unit, "scale": comparison.scale, "total": change(overall.total)}
    return head | {"groups": [*map(group, groups or [overall])]}


def _as_text(
    profile: ProfileData, notes: list[str], overall: GroupChange, groups: list[GroupChange], arguments: Namespace
) -> Iterator[str]:
    unit = profile.value_types[profile.main].unit

    def growth(change: Change) -> str:
        return "~" * change.is_noise + amount(change.growth, unit, "+")

    def describe(title: str, group: GroupChange, rows: int | None) -> Iterator[str]:
        before, after, _ = total = group.total
        ratio = f"{total.growth / before:+.1%}" if before else "new" if after else "none"
        yield f"\n{title}: {amount(before, unit)} -> {amount(after, unit)} ({ratio}{', within noise' * total.is_noise})"
        grew = _leading([each for each in group.functions if each.own.growth > 0], rows)
        shrank = _leading([each for each in group.functions if each.own.growth < 0][::-1], rows)
        if grew or shrank:
            yield f"{'self':>11} {'before':>10} {'after':>10} {'total':>11}  function"
        for function, own, whole in (*grew, *shrank[::-1]):
            sides = f"{amount(own.before, unit):>10} {amount(own.after, unit):>10}"
            yield f"{growth(own):>11} {sides} {growth(whole):>11}  {name_of(function)}"

    yield from map(printable, notes)
    rows = arguments.limit or None
    yield from describe(f"All {kind_of(profile)}", overall, 10 if arguments.limit is None else rows)
    shown = groups[: None if arguments.limit == 0 else _MAX_GROUPS]
    for group in shown:
        yield from describe(group_name(arguments.by, group.label), group, 3 if arguments.limit is None else rows)
    more = f" There are {len(groups) - len(shown)} more groups: --limit 0 shows all." * (len(shown) < len(groups))
    yield f"\n~ marks a change within sampling noise ({NOISE} standard deviations).{more}"


def _leading(changes: list[FunctionChange], rows: int | None) -> list[FunctionChange]:
    """The first rows, of which no more than a third are noise."""
    noise = [each for each in changes if each.own.is_noise][: rows and max(rows // 3, 1)]
    return [each for each in changes if not each.own.is_noise or rows is None or each in noise][:rows]


def _excesses(overall: GroupChange, groups: list[GroupChange], arguments: Namespace) -> Iterator[str]:
    """What grew, beyond noise, by more than the threshold's share of its group. A new group counts against all."""
    for name, group in [("all", overall), *((group_name(arguments.by, each.label), each) for each in groups)]:
        base, of = (group.total.before, name) if group.total.before else (overall.total.before, "all")
        changes = [(name, group.total), *((name_of(each.function), each.own) for each in group.functions)]
        for who, change in changes:
            if not change.is_noise and change.growth > arguments.threshold * base:
                by = f"by {change.growth / base:.1%}" if base else "from nothing"
                yield f"{'the total' if who == 'all' else who} grew {by}" + f" of {of}" * (who != of and bool(base))
