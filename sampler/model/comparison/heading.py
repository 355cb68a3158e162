"""The sentences that say what was compared, and how."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stillframe.sampler.model.comments import caveats_of
from stillframe.sampler.model.comparison.scaling import Scaling
from stillframe.sampler.model.conditions import Conditions
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.reach import reach_remarks
from stillframe.sampler.model.units import amount

SIDES = "before", "after"
TOGETHER = "moved together, so its traffic or the machine's speed may have changed"


def side_to_fold(before: ProfileData, after: ProfileData) -> int | None:
    """The side that alone has native frames, if one does. They would all look new, and so must be left out."""
    return int(after.has_native) if before.has_native != after.has_native and before.totals and after.totals else None


class Heading(NamedTuple):
    names: Sequence[str]
    heads: Sequence[ProfileData]  # each side's types, duration and facts
    where: Conditions
    scaling: Scaling
    choice: str  # of --scale
    is_pair: bool  # the sides are two snapshots of one heap
    folded: int | None  # the side whose native frames were left out, as the other has none
    is_application: bool = False  # both sides' libraries were left out

    def lines(self) -> Iterator[str]:
        for side, name, head in zip(SIDES, self.names, self.heads, strict=True):
            runs = head.facts.whole_runs
            extent = [amount(head.duration, "nanoseconds")] * bool(head.duration)
            extent += [f"{runs} whole runs" if runs > 1 else "a whole run"] * head.facts.is_whole_run
            title = ", ".join([f"{side}: {name}", *extent])
            caveats = [each.removesuffix(".") for each in caveats_of(head.facts)]
            if head.facts.reach:  # its caveats are too long for one line
                yield from (title, *(f"  {each}" for each in caveats))
            else:
                yield "; ".join([title, *caveats])
        if self.where:
            yield f"Only samples with {self.where}."
        if self.folded is not None:
            yield f"Only {SIDES[self.folded]} has native frames, so they count as the Python lines that called them."
        if self.is_application:
            yield "Libraries count as the application's functions that called them."
        yield self._scaling()
        before, after = (each.facts for each in self.heads)
        if before.reach and after.reach and not self.where:
            yield from reach_remarks(before.reach, after.reach, (before.resident, after.resident))

    def _scaling(self) -> str:
        (basis, factor), is_asked = self.scaling, self.choice != "auto"
        if self.is_pair:
            return "Compared as they are, as two snapshots of one heap: what both hold is no noise."
        if basis == "none":
            is_whole = all(each.facts.is_whole_run for each in self.heads)
            why = "live amounts do not add up over time" if self.heads[1].is_live else "both cover whole runs"
            is_clear = not is_asked and (is_whole or self.heads[1].is_live)
            return f"Compared as they are, with no scaling{f': {why}' * is_clear}."
        if basis == "total":
            lead = "Only" if is_asked else "A duration is unknown, so only"
            return f"{lead} shares are compared: before is scaled by {factor:.3g}, to the total of after."
        if basis == "runs":
            return f"Before is scaled by {factor:.3g}, to as many whole runs as after."
        may_be_runs = not is_asked and abs(factor - 1) > 0.05 and all(each.facts.parts == 1 for each in self.heads)
        hint = " If each is a whole run of one job, give --scale none." * may_be_runs
        return f"Before is scaled by {factor:.3g}, to the duration of after.{hint}"
