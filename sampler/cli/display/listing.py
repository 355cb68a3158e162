"""A profile's functions as a table of text."""

from collections.abc import Iterator

from stillframe.sampler.cli.display.summary import opening
from stillframe.sampler.cli.display.tables import amount, group_name, kind_of, name_of, share
from stillframe.sampler.model.analysis import Analysis, Group, ranked
from stillframe.sampler.model.data import ProfileData

_MAX_GROUPS = 20


def headline(profile: ProfileData, total: float) -> str:
    unit = profile.value_types[profile.main].unit
    over = f" {'after' if profile.is_live else 'over'} {amount(profile.duration, 'nanoseconds')}"
    return f"{amount(total, unit)} {'of ' * (unit != 'count')}{kind_of(profile)}{over * bool(profile.duration)}"


def listing(
    profile: ProfileData, groups: dict[str | None, Group], by: str | None, rows: int | None, by_total: bool, remedy: str
) -> Iterator[str]:
    unit, total = profile.value_types[profile.main].unit, sum(group.total for group in groups.values())
    shown = [*groups.items()][: rows and max(rows, _MAX_GROUPS)]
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


def overview(profile: ProfileData) -> str:
    """The closing summary of a heap or event profile: the first lines of each endpoint."""
    by = "endpoint" if "endpoint" in profile.label_keys() else None
    groups = {
        label: Group(group.total, {function: times for function, times in group.functions.items() if times.own})
        for label, group in Analysis(profile, lines=True).groups(by).items()
        if group.total
    }
    table = listing(profile, groups, by, 3 if by else 8, False, "`stillframe report` shows them")
    return "\n".join([*opening(profile, headline(profile, profile.total())), *table, ""])
