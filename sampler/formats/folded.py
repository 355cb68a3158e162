"""Folded text: `root;...;leaf COUNT`, a line for each stack. It has no place for labels."""

from collections import Counter

from sampler.model import Location, Profile
from sampler.text import printable


def encode(profile: Profile) -> bytes:
    counts: Counter[int] = Counter()
    for (stack, _), values in profile.totals.items():
        counts[stack] += values[0]
    names = [_name(profile, location) for location in profile.locations]
    lines: Counter[str] = Counter()
    for stack, count in counts.items():
        lines[";".join(reversed([names[location] for location in profile.locations_of(stack)]))] += count
    return "".join(f"{stack} {count}\n" for stack, count in sorted(lines.items())).encode()


def _name(profile: Profile, location: Location) -> str:
    function, file = profile.strings[location.function], profile.strings[location.file]
    return printable(f"{function} ({file}:{location.line})" if file else function).replace(";", r"\x3b")
