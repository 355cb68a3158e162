"""A profile's functions as a table of text, or as JSON."""

from collections.abc import Iterator

from stillframe.sampler.cli.display.summary import opening
from stillframe.sampler.cli.display.tables import MAX_GROUPS, group_name, name_of, quantity_of, share
from stillframe.sampler.model.analysis import Analysis, Function, Group, Times, ranked
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.units import amount


def headline(profile: ProfileData, total: float) -> str:
    name, unit = profile.value_types[profile.main]
    when = "within" if name.startswith("peak_") else "after" if profile.is_live else "over"
    over = f" {when} {amount(profile.duration, 'nanoseconds')}"
    return f"{amount(total, unit)} {'of ' * (unit != 'count')}{quantity_of(profile)}{over * bool(profile.duration)}"


def listing(
    profile: ProfileData, groups: dict[str | None, Group], by: str | None, rows: int | None, by_total: bool, remedy: str
) -> Iterator[str]:
    unit, total = profile.value_types[profile.main].unit, sum(group.total for group in groups.values())
    shown = [*groups.items()][: rows and max(rows, MAX_GROUPS)]
    for label, group in shown:
        if by:
            yield f"\n{group_name(by, label)}: {amount(group.total, unit)}, {share(group.total, total)}"
        if group.functions:
            yield "\n" * (not by) + f"{'self':>17} {'total':>17}  function"
        for function, times in ranked(group, by_total)[:rows]:
            cells = (f"{amount(each, unit):>10} {share(each, group.total):>6}" for each in times)
            yield f"{' '.join(cells)}  {name_of(function)}"
    if len(shown) < len(groups) or any(len(group.functions) > (rows or 1 << 62) for _, group in shown):
        more = f"{len(groups) - len(shown)} more groups" if len(shown) < len(groups) else "more functions"
        yield f"\nThere are {more}: {remedy}."


def function_json(function: Function) -> dict[str, object]:
    return {"function": function.name, "file": function.file, **({"native": True} if function.is_native else {})}


def as_json(profile: ProfileData, groups: dict[str | None, Group], rows: int | None, by_total: bool) -> object:
    def row(function: Function, times: Times) -> dict[str, object]:
        line = {} if function.line is None else {"line": function.line}
        return function_json(function) | line | {"self": times.own, "total": times.total}

    described = [
        {"label": label, "total": group.total, "functions": [row(*each) for each in ranked(group, by_total)[:rows]]}
        for label, group in groups.items()
    ]
    (name, unit), facts = profile.value_types[profile.main], profile.facts.as_json()
    total = sum(group.total for group in groups.values())
    return {"type": name, "unit": unit, "total": total, "groups": described} | ({"facts": facts} if facts else {})


def heaviest_lines(profile: ProfileData, by: str | None, rows: int, remedy: str) -> Iterator[str]:
    groups = {
        label: Group(group.total, {function: times for function, times in group.functions.items() if times.own})
        for label, group in Analysis(profile, lines=True).groups(by).items()
        if group.total
    }
    return listing(profile, groups, by, rows, False, remedy)


def overview(profile: ProfileData, listed: ProfileData | None = None) -> str:
    """Returns the closing summary of a heap or event profile: the heaviest source lines of each endpoint.

    `listed` is the same profile with other stacks, if those are to be listed.
    """
    by = "endpoint" if "endpoint" in profile.label_keys() else None
    table = heaviest_lines(listed or profile, by, 3 if by else 8, "`stillframe report` shows them")
    return "\n".join([*opening(profile, headline(profile, profile.total())), *table, ""])
