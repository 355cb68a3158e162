"""What Pyroscope and OTLP have in common: Pyroscope can be behind either, so its rules hold for both.

It makes a series of each type and set of labels, and keeps one profile for a series and millisecond.
"""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from itertools import islice

from stillframe.sampler.formats.loading import unpack
from stillframe.sampler.model import transform
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.sinks.push.backend import Backend, Postponed
from stillframe.sampler.sinks.push.parts import Part, in_parts
from stillframe.sampler.sinks.store.names import Name

MAX_BYTES = 1 << 20  # half of the burst that its rate limit allows, which a larger upload would never pass
_MAX_SAMPLES = 16_000
_SHORTEST_WINDOW, _LONGEST_WINDOW = 10, 1000  # milliseconds
_OF_THE_GIL = {"samples": "gil_samples", "wall": "gil"}  # it files a profile that has `samples` under CPU time


class SeriesBackend(Backend):
    def __init__(self, omitted: Collection[str]) -> None:
        self._omitted = frozenset(omitted)
        self._arrived: dict[Name, int] = {}  # how many parts, of uploads that were interrupted

    @abstractmethod
    def _max_bytes(self, profile: ProfileData) -> int: ...

    @abstractmethod
    def _post(self, part: Part) -> None: ...

    def _spared(self, profile: ProfileData) -> ProfileData:
        if self._omitted.isdisjoint(profile.label_keys()):
            return profile
        return transform.relabelled(profile, lambda labels: {k: v for k, v in labels.items() if k not in self._omitted})

    def _parts(self, profile: ProfileData) -> Iterator[bytes]:
        return (part.data for part in in_parts(profile, _MAX_SAMPLES, self._max_bytes(profile)))

    def send(self, name: Name, data: bytes) -> None:
        """An upload is one request, unless the run that spooled it had other limits or omitted other labels."""
        profile = self._spared(unpack(data))
        if name.kind == "gil":
            profile.value_types = tuple(x._replace(name=_OF_THE_GIL.get(x.name, x.name)) for x in profile.value_types)
        # A period's uploads have consecutive serials, so each gets a millisecond of its own near the period's start.
        # The name alone decides, so a retry has the same time, also after a restart.
        window = min(max(name.duration, _SHORTEST_WINDOW), _LONGEST_WINDOW)
        profile.start_time = (name.start + name.serial % window) * 10**6
        arrived = self._arrived.pop(name, 0)
        try:
            for part in islice(
                in_parts(profile, _MAX_SAMPLES, self._max_bytes(profile), window * 10**6), arrived, None
            ):
                self._post(part)
                arrived += 1
        except Postponed:
            if arrived:
                self._arrived[name] = arrived
            raise


def is_outage(answer: str) -> bool:
    """Pyroscope has one status for whatever goes wrong after it has parsed a profile. Only a bad profile is sure to
    be named: an outage can read `unavailable`, `deadline_exceeded`, or have no code at all."""
    return "invalid_argument" not in answer and "InvalidArgument" not in answer
