"""Writes folded text, which has no place for labels."""

from collections import Counter

from stillframe.sampler.model.data import Location, ProfileData
from stillframe.sampler.model.native import library_name
from stillframe.sampler.model.text import printable


def encode(profile: ProfileData) -> bytes:
    is_counted = profile.count_index == 0
    counts: Counter[int] = Counter()
    for (stack, _), values in profile.totals.items():
        counts[stack] += profile.ticks_of(values) if is_counted else values[profile.main]
    names = [_name(profile, location) for location in profile.locations]
    lines: Counter[str] = Counter()
    for stack, count in counts.items():
        lines[";".join(reversed([names[location] for location in profile.locations_of(stack)]))] += count
    return "".join(f"{stack} {count}\n" for stack, count in sorted(lines.items()) if count > 0).encode()


def _name(profile: ProfileData, location: Location) -> str:
    function, file = profile.strings[location.function], profile.strings[location.file]
    place = library_name(file) if location.native else f"{file}:{location.line}"
    name = printable(f"{function} ({place})" if file else function).replace(";", r"\x3b")
    return r"\x23" + name[1:] if name.startswith("#") else name  # a line that begins with # is a comment
