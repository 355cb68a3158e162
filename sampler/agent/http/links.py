"""The parameters of a link that will show the same data later.

A range alone does not do that: the period at its end is stored later, another writer may add files that overlap it, and
retention deletes from its start. So a link has the exact ends of the files that were read, and a `files` parameter.
That makes the range mean the files wholly inside it, and tells whether they are still the same ones.
"""

import re
import zlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from stillframe.sampler.agent.http.server import Request
from stillframe.sampler.sinks.store.names import Name
from stillframe.sampler.sinks.store.query import Window

RETENTION = "The store deletes its oldest files, by --max-age and --max-size."


class Seal(NamedTuple):
    """The value of `files`."""

    files: int
    of_range: str  # a checksum of the type and the times, so that an address that someone has edited is not misjudged
    of_names: str

    @classmethod
    def of(cls, type_: str, window: Window, names: Sequence[Name]) -> "Seal":
        return cls(len(names), _checksum((type_, *window)), _checksum([*map(tuple, names)]))

    def __str__(self) -> str:
        return f"{self.files}-{self.of_range}{self.of_names}"

    def change_to(self, now: "Seal") -> str | None:
        """Says how the link's files differ from those that it was made with."""
        if now.files < self.files:
            lost = f"{self.files - now.files:,} of the {self.files:,} files that this link showed"
            return f"{lost} {'has' if self.files - now.files == 1 else 'have'} since been deleted. {RETENTION}"
        return None if now == self else "This range has other files than when the link was made, so its totals differ."


def seal_in(request: Request, window: Window, prefix: str) -> Seal | None:
    if (text := request.query.get(f"{prefix}files")) is None:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,9})-([0-9a-f]{5})([0-9a-f]{5})", text)):
        raise ValueError(f"{prefix}files cannot be {text!r}. Copy the whole link, or leave that parameter out")
    seal = Seal(int(found[1]), found[2], found[3])
    return seal if seal.of_range == Seal.of(request.spelled.get("type", ""), window, ()).of_range else None


def extent_of(names: Sequence[Name]) -> Window:
    return Window(min(each.start for each in names) / 1000, max(max(x.end, x.start + 1) for x in names) / 1000)


def inside(names: Sequence[Name], window: Window) -> list[Name]:
    since, until = window.since or 0, window.until or 0
    return [each for each in names if since <= each.start / 1000 < until and each.end / 1000 <= until]


def range_parameters(window: Window, prefix: str = "") -> dict[str, str]:
    return {prefix + key: _exact_text(end) for key, end in window._asdict().items() if end is not None}


def _exact_text(seconds: float) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=round(1000 * seconds))
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _checksum(value: object) -> str:
    return f"{zlib.crc32(ascii(value).encode()):08x}"[:5]
