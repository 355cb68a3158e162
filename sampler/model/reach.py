"""How much of a process's memory a search for holders has reached."""

from collections.abc import Iterator
from typing import NamedTuple

from stillframe.sampler.model.units import amount


class Reach(NamedTuple):
    reached: int = 0  # bytes

    def plus(self, other: "Reach") -> "Reach":
        return Reach(self.reached + other.reached)


def reach_lines(reach: Reach, resident: int | None) -> Iterator[str]:
    share = f", {reach.reached / resident:.0%} of the resident size" if resident else ""
    yield f"reached: {amount(reach.reached, 'bytes')}{share}"
