"""Adds profiles up."""

from collections.abc import Iterable, Sequence

from stillframe.sampler.errors import ProfileError
from stillframe.sampler.model import transform
from stillframe.sampler.model.data import Library, Marker, ProfileData


class Sum:
    """A running sum of profiles. Its duration is the time that any part covers, so simultaneous parts count once."""

    def __init__(self) -> None:
        self.profile = ProfileData([])  # a part that shares this profile's tables is added without being copied
        self._intervals: list[tuple[int, int]] = []
        self._markers: dict[tuple[object, ...], Marker] = {}
        self._libraries: dict[Library, None] = {}

    def add(self, part: ProfileData) -> None:
        profile = self.profile
        if not self._intervals:
            profile.value_types, profile.main, profile.period = part.value_types, part.main, part.period
        else:
            require_same_types([profile, part])
        profile.facts = profile.facts.plus(part.facts) if self._intervals else part.facts
        if self._intervals and not part.is_live:  # the parts are of different times, so their sizes do not add up
            profile.facts = profile.facts._replace(resident=None, peak_resident=None, heap=None)
        profile.start_time = min(filter(None, (profile.start_time, part.start_time)), default=0)
        profile.clock_start = min(filter(None, (profile.clock_start, part.clock_start)), default=0)
        self._intervals.append((part.start_time, part.duration))
        self._markers |= {(*marker[:3], repr(marker.payload)): marker for marker in part.markers}
        self._libraries |= dict.fromkeys(part.libraries)
        if part.value_types != profile.value_types:  # only some parts have CPU time, so its sum would be wrong
            _drop_extra_cpu(profile)
            _drop_extra_cpu(part := part.copy())
        if part.stacks is not profile.stacks:
            transform.copy_into(profile, part)
            return
        profile.add_columns(part.totals, zip(*part.totals.values(), strict=True))
        profile.blocks += part.blocks

    def take(self) -> ProfileData:
        """The samples since the last call, with the duration and the facts of all parts so far."""
        profile = self.profile
        profile.duration, profile.libraries = _covered(self._intervals), [*self._libraries]
        profile.markers = sorted(self._markers.values(), key=lambda marker: marker.start)
        profile.timeline.sort(key=lambda timed: timed.time)
        self.profile = profile.without_samples()
        return profile


def merge(parts: Iterable[ProfileData]) -> ProfileData:
    total = Sum()
    for part in parts:
        total.add(part)
    return total.take()


def require_same_types(profiles: Sequence[ProfileData], names: Sequence[str] = ("one", "another")) -> None:
    first, second = (each.describe_types() for each in profiles)
    if first != second and len({_drop_extra_cpu(each.without_samples()).describe_types() for each in profiles}) > 1:
        raise ProfileError(
            f"profiles of different types cannot be combined: {names[0]} has {first}, and {names[1]} has {second}. "
            "Look at each by itself."
        )


def _drop_extra_cpu(profile: ProfileData) -> ProfileData:
    if profile.has_extra_cpu and profile.main != 2:
        profile.value_types = profile.value_types[:2]
        profile.totals = {key: values[:2] for key, values in profile.totals.items() if any(values[:2])}
        profile.timeline = [each._replace(values=each.values[:2]) for each in profile.timeline if any(each.values[:2])]
    return profile


def _covered(intervals: Iterable[tuple[int, int]]) -> int:
    """The time that these (start, duration) pairs cover. One whose start is unknown is taken to overlap no other."""
    covered = reached = 0
    for start, duration in sorted(intervals):
        covered += max(start + duration - max(start, reached), 0) if start else duration
        reached = max(reached, start + duration) if start else 0
    return covered
