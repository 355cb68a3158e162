"""A profile's functions as a table of text, or as JSON."""

from collections.abc import Iterator, Mapping, Sequence

from stillframe.sampler.cli.display.crossing import crossed_sums
from stillframe.sampler.cli.display.hints import folding_step
from stillframe.sampler.cli.display.summary import opening
from stillframe.sampler.cli.display.tables import (
    HEADINGS,
    MAX_GROUPS,
    Shape,
    group_json,
    group_name,
    name_of,
    quantity_of,
    share,
)
from stillframe.sampler.model.analysis import Analysis, Function, Group, Times, has_rows, ranked
from stillframe.sampler.model.data import ProfileData, Values
from stillframe.sampler.model.units import amount


def headline(profile: ProfileData, total: float) -> str:
    name, unit = profile.value_types[profile.main]
    when = "within" if name.startswith("peak_") else "after" if profile.is_live else "over"
    over = f" {when} {amount(profile.duration, 'nanoseconds')}"
    return f"{amount(total, unit)} {'of ' * (unit != 'count')}{quantity_of(profile)}{over * bool(profile.duration)}"


def listing(
    profile: ProfileData, groups: Mapping[Values, Group], shape: Shape, rows: int | None, remedy: str
) -> Iterator[str]:
    unit, total = profile.value_types[profile.main].unit, sum(group.total for group in groups.values())
    by, by_total, focus = shape
    yield from crossed_sums(by, {values: group.total for values, group in groups.items()}, unit)
    listed = [item for item in groups.items() if item[1].total and (not focus or has_rows(item[1], focus))]
    shown, is_cut = listed[: rows and max(rows, MAX_GROUPS)], False
    for values, group in shown:
        if by:
            yield f"\n{group_name(by, values)}: {amount(group.total, unit)}, {share(group.total, total)}"
        for role in shape.roles:
            functions = [each for each in ranked(group, by_total, role, focus) if any(each[1])]
            is_cut |= len(functions[:rows]) < len(functions)
            if functions:
                yield "\n" * (not by) + f"{'self' * (not role):>17} {'total':>17}  {HEADINGS[role]}"
            for function, times in functions[:rows]:
                own, whole = (f"{amount(each, unit):>10} {share(each, group.total):>6}" for each in times)
                yield f"{own * (not role):>17} {whole}  {name_of(function)}"
    if len(shown) < len(listed) or is_cut:
        more = f"{len(listed) - len(shown)} more groups" if len(shown) < len(listed) else "more functions"
        yield f"\nThere are {more}: {remedy}."


def function_json(function: Function) -> dict[str, object]:
    return {"function": function.name, "file": function.file, **({"native": True} if function.is_native else {})}


def as_json(profile: ProfileData, groups: Mapping[Values, Group], shape: Shape, rows: int | None) -> object:
    def row(function: Function, times: Times) -> dict[str, object]:
        line = {} if function.line is None else {"line": function.line}
        return function_json(function) | line | ({} if function.role else {"self": times.own}) | {"total": times.total}

    def lists(group: Group) -> dict[str, object]:
        return {
            role or "functions": [row(*each) for each in ranked(group, shape.by_total, role, shape.focus)[:rows]]
            for role in shape.roles
        }

    described = [group_json(shape.by, values) | {"total": each.total} | lists(each) for values, each in groups.items()]
    (name, unit), facts = profile.value_types[profile.main], profile.facts.as_json()
    total = sum(group.total for group in groups.values())
    return {"type": name, "unit": unit, "total": total, "groups": described} | ({"facts": facts} if facts else {})


def heaviest_lines(profile: ProfileData, by: Sequence[str], rows: int, remedy: str) -> Iterator[str]:
    groups = {
        label: Group(group.total, {function: times for function, times in group.functions.items() if times.own})
        for label, group in Analysis(profile, lines=True).groups(by).items()
        if group.total
    }
    return listing(profile, groups, Shape(by), rows, remedy)


def overview(profile: ProfileData, listed: ProfileData | None = None) -> str:
    """Returns the closing summary of a heap or event profile: the heaviest source lines of each endpoint.

    `listed` is the same profile with other stacks, if those are to be listed.
    """
    by = ["endpoint"] * ("endpoint" in profile.label_keys())
    table = heaviest_lines(listed or profile, by, 3 if by else 8, "`stillframe report` shows them")
    step = folding_step(Analysis(listed or profile).groups([]).values())
    return "\n".join([*opening(profile, headline(profile, profile.total())), *table, *step, ""])
