"""The closing summary of the heap probe's profiles."""

from collections.abc import Iterator

from stillframe.sampler.cli.display.listing import heaviest_lines, overview
from stillframe.sampler.model import transform
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.frames import NO_PYTHON
from stillframe.sampler.model.units import amount

_PEAK_LINES = 5
_NOTABLE = 0.25  # a larger share of the memory earns a hint


def heap_overview(profile: ProfileData, peak: ProfileData) -> str:
    """`profile` may be `peak` itself."""
    parts = [overview(profile, _by_line(profile))]
    if profile is not peak and peak.facts.heap and peak.total():
        count = peak.facts.heap.processes
        whose = f" of {count} processes, each at its own" * (count > 1)
        table = heaviest_lines(_by_line(peak), [], _PEAK_LINES, "--peak writes them")
        parts.append("\n".join([f"{amount(peak.total(), 'bytes')} at the peak{whose}", *table, ""]))
    hints = dict.fromkeys(hint for each in (profile, peak) for hint in _hints(each))
    return "\n".join(parts + [f"{each}\n" for each in hints])


def _by_line(profile: ProfileData) -> ProfileData:
    return transform.without_native(profile) if profile.has_native else profile


def _hints(profile: ProfileData) -> Iterator[str]:
    mapped = without_python = 0
    for (stack, label_set), values in profile.totals.items():
        mapped += values[profile.main] * (profile.labels_of(label_set).get("allocator") == "mmap")
        innermost = profile.locations[profile.stacks[stack][1]]
        without_python += values[profile.main] * (profile.strings[innermost.function] == NO_PYTHON)
    if mapped > _NOTABLE * profile.total():
        yield (
            "Much of this is mappings (allocator=mmap), and each counts under the line that made it. If a library "
            "keeps a pool in one, turn that off to see who uses it, as ARROW_DEFAULT_MEMORY_POOL=system does for an "
            "Arrow before version 25."
        )
    if without_python > _NOTABLE * profile.total() and not profile.has_native:
        yield "Much of this was allocated outside Python's frames. Launch with --native to see by which functions."
