"""The factor by which the earlier profile is multiplied, so that it can be compared with the later one."""

from typing import NamedTuple

from stillframe.sampler.errors import ProfileError
from stillframe.sampler.model.data import ProfileData


class Scaling(NamedTuple):
    basis: str  # what the factor makes equal: `duration`, `total`, the number of `runs`, or `none`
    factor: float = 1.0


def scaling_of(before: ProfileData, after: ProfileData, totals: tuple[int, int], choice: str) -> Scaling:
    """`totals` are the two profiles' sums before any filter, and `choice` is the value of --scale."""
    has_durations, has_totals = bool(before.duration and after.duration), min(totals) > 0
    if choice == "auto":
        if after.is_live:
            return Scaling("none")
        if before.facts.is_whole_run and after.facts.is_whole_run:
            runs = after.facts.whole_runs / before.facts.whole_runs
            return Scaling("none") if runs == 1 else Scaling("runs", runs)
        choice = "duration" if has_durations else "total" if has_totals else "none"
    if choice == "none":
        return Scaling(choice)
    if choice == "duration" and has_durations:
        return Scaling(choice, after.duration / before.duration)
    if choice == "total" and has_totals:
        return Scaling(choice, totals[1] / totals[0])
    raise ProfileError(f"one of the profiles has no {choice} to scale by. Leave out --scale, or give --scale none.")
