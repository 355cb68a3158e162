"""Holders, and their changes, as tables of text and as JSON."""

from collections.abc import Iterator, Mapping, Sequence

from stillframe.sampler.cli.display.crossing import crossed_sums
from stillframe.sampler.cli.display.listing import headline
from stillframe.sampler.cli.display.tables import MAX_GROUPS, group_name, share
from stillframe.sampler.model.comments import details_of
from stillframe.sampler.model.comparison.changes import Change
from stillframe.sampler.model.comparison.holders import HolderChange
from stillframe.sampler.model.data import ProfileData, Values
from stillframe.sampler.model.holders import DEVIATIONS, SMALLER, Held, Holder, Path, grouped_holders, sum_of
from stillframe.sampler.model.text import shortened
from stillframe.sampler.model.units import amount

_ARROW = " → "
_MAX_STEP = 60
_PARTS = 3
_LEAST_PART = 0.05  # of its holder
_LEAST_DETAILED = 0.02  # of the whole: a smaller holder is listed without its parts
_ITSELF = "(itself)"


def text_of(path: Path) -> str:
    return _ARROW.join(shortened(step.text, _MAX_STEP) for step in path)


def _part(path: Path) -> str:
    return f"  {_ARROW.lstrip()}{text_of(path)}" if path else f"  {_ITSELF}"


def table(
    profile: ProfileData, groups: Mapping[Values, Sequence[Holder]], by: Sequence[str], rows: int | None, remedy: str
) -> Iterator[str]:
    unit = profile.value_types[profile.main].unit
    totals = {label: sum_of(each.total for each in holders) for label, holders in groups.items()}
    has_errors = any(each.lots for each in totals.values())

    def row(held: Held, whole: float, text: str) -> str:
        error = f" {f'± {amount(held.error, unit)}' * bool(held.error):>11}" * has_errors
        return f"{amount(held.amount, unit):>10}{error} {share(held.amount, whole):>6} {held.objects:>11,.0f}  {text}"

    yield from crossed_sums(by, {values: each.amount for values, each in totals.items()}, unit)
    shown = [*groups.items()][: rows and max(rows, MAX_GROUPS)]
    for label, holders in shown:
        whole = totals[label].amount
        if by:
            of_all = share(whole, sum(each.amount for each in totals.values()))
            yield f"\n{group_name(by, label)}: {amount(whole, unit)}, {of_all}"
        yield (
            "\n" * (not by) + f"{'held':>10}{' ' + 'error'.rjust(11) if has_errors else ''}  share     objects  holder"
        )
        for holder in holders[:rows]:
            yield row(holder.total, whole, text_of(holder.path))
            parts = [
                each for each in holder.parts if rows is None or each[1].amount >= _LEAST_PART * holder.total.amount
            ]
            if any(path not in ((), SMALLER) for path, _ in parts) and (
                rows is None or holder.total.amount >= _LEAST_DETAILED * whole
            ):
                yield from (row(held, whole, _part(path)) for path, held in parts[: rows and _PARTS])
        if rest := holders[rows or len(holders) :]:
            yield row(sum_of(each.total for each in rest), whole, f"{len(rest):,} more: {remedy}")
    if len(shown) < len(groups):
        yield f"\nThere are {len(groups) - len(shown)} more groups: {remedy}."
    if has_errors:
        yield f"\n± marks an estimate from a sample, with its error ({DEVIATIONS} standard deviations)."


def overview(profile: ProfileData) -> str:
    """The closing summary of `heap --holders`."""
    processes = profile.facts.reach.processes if profile.facts.reach else 1
    head = headline(profile, profile.total()) + f" in {processes} processes" * (processes > 1)
    body = table(profile, grouped_holders(profile, []), [], 8, "`stillframe report` shows them")
    return "\n".join([head, *(f"  {line}" for line in details_of(profile.facts)), *body, ""])


def as_json(holders: Sequence[Holder], rows: int | None) -> list[dict[str, object]]:
    def row(path: Path, held: Held) -> dict[str, object]:
        sums = {"total": round(held.amount), "error": round(held.error), "objects": round(held.objects)}
        return {"path": [step.text for step in path], **sums}

    return [row(each.path, each.total) | {"parts": [row(*part) for part in each.parts]} for each in holders[:rows]]


def changes_as_text(changes: Sequence[HolderChange], rows: int | None, unit: str) -> Iterator[str]:
    """What grew most, and then what shrank most. Changes within noise are shown only if there is room."""

    def row(change: Change, text: str) -> str:
        growth = "~" * change.is_noise + amount(change.growth, unit, "+")
        sizes = " ".join(f"{amount(each, unit):>10}" for each in change[:2])
        return f"{growth:>11} {f'± {amount(change.noise, unit)}':>11} {sizes}  {text}"

    def leading(sign: int) -> list[HolderChange]:
        moved = sorted((each for each in changes if sign * each.total.growth > 0), key=lambda x: -abs(x.total.growth))
        noise = [each for each in moved if each.total.is_noise]
        return [*(each for each in moved if not each.total.is_noise), *noise[: rows and max(rows // 3, 1)]][:rows]

    if not (shown := [*leading(1), *leading(-1)]):
        yield "No holder has changed."
        return
    yield f"{'change':>11} {'noise':>11} {'before':>10} {'after':>10}  holder"
    most = max(abs(each.total.growth) for each in shown)
    for holder in shown:
        yield row(holder.total, text_of(holder.path) + f"  [{holder.total.status}]" * bool(holder.total.status))
        size = abs(holder.total.growth)
        parts = [each for each in holder.parts if not each[1].is_noise and abs(each[1].growth) >= _LEAST_PART * size]
        if any(path not in ((), SMALLER) for path, _ in parts) and (rows is None or size >= _LEAST_DETAILED * most):
            yield from (row(change, _part(path)) for path, change in parts[: rows and _PARTS])


def changes_as_json(changes: Sequence[HolderChange]) -> list[dict[str, object]]:
    def row(path: Path, change: Change) -> dict[str, object]:
        sums = {"before": round(change.before), "after": round(change.after), "error": round(change.noise)}
        return {"path": [step.text for step in path], **sums, "noise": change.is_noise}

    return [
        row(each.path, each.total) | {"status": each.total.status, "parts": [row(*part) for part in each.parts]}
        for each in changes
    ]
