"""The base of the Pyroscope and OTLP backends. A Pyroscope server can be behind either, so its limits hold for both.

Pyroscope makes a series for each value type and set of labels, and keeps only one profile per series and millisecond.
"""

import copy
from abc import abstractmethod
from collections.abc import Iterator
from itertools import islice
from urllib.parse import SplitResult

from stillframe.sampler.formats.loading import unpack
from stillframe.sampler.model import transform
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.sinks.push.backend import Access, Backend, Postponed
from stillframe.sampler.sinks.push.endpoint import Endpoint
from stillframe.sampler.sinks.push.parts import Part, in_parts
from stillframe.sampler.sinks.store.names import Name

MAX_BYTES = 1 << 20  # half of the burst of Pyroscope's rate limit; an upload larger than the burst never passes
_MAX_SAMPLES = 16_000
_SHORTEST_WINDOW, _LONGEST_WINDOW = 10, 1000  # milliseconds
_GIL_TYPES = {"samples": "gil_samples", "wall": "gil"}  # Pyroscope files a profile with `samples` under CPU time


class SeriesBackend(Backend):
    def __init__(self, url: SplitResult, access: Access) -> None:
        self._access, self._endpoint = access, Endpoint(url, access, self._is_transient)
        self.address, self._omitted = self._endpoint.address, frozenset(access.omitted)
        self._arrived: dict[Name, int] = {}  # for each interrupted upload, how many of its parts have arrived

    @abstractmethod
    def _is_transient(self, status: int, answer: str) -> bool: ...

    @abstractmethod
    def _post(self, part: Part) -> None: ...

    def _max_bytes(self, profile: ProfileData) -> int:
        return MAX_BYTES

    def _without_omitted(self, profile: ProfileData) -> ProfileData:
        if self._omitted.isdisjoint(profile.label_keys()):
            return profile
        return transform.relabelled(profile, lambda labels: {k: v for k, v in labels.items() if k not in self._omitted})

    def _parts(self, profile: ProfileData) -> Iterator[bytes]:
        return (part.data for part in in_parts(_without_hangs_details(profile), _MAX_SAMPLES, self._max_bytes(profile)))

    def send(self, name: Name, data: bytes) -> None:
        """An upload is one request, unless the run that spooled it had other limits or omitted other labels."""
        profile = self._without_omitted(unpack(data))
        if name.kind == "gil":
            profile.value_types = tuple(x._replace(name=_GIL_TYPES.get(x.name, x.name)) for x in profile.value_types)
        # A period's uploads have consecutive serials, so each gets a millisecond of its own near the period's start.
        # The name alone decides, so a retry has the same time, also after a restart.
        window = min(max(name.duration, _SHORTEST_WINDOW), _LONGEST_WINDOW)
        profile.start_time = (name.start + name.serial % window) * 10**6
        arrived = self._arrived.pop(name, 0)
        parts = in_parts(profile, _MAX_SAMPLES, self._max_bytes(profile), window * 10**6)
        try:
            for part in islice(parts, arrived, None):
                self._post(part)
                arrived += 1
        except Postponed:
            if arrived:
                self._arrived[name] = arrived
            raise


def _without_hangs_details(profile: ProfileData) -> ProfileData:
    """Facts name tasks, threads, locks and addresses, which would get past --push-omit in an upload's comments."""
    facts, profile = profile.facts, copy.copy(profile)
    profile.facts = facts._replace(stalls=facts.stalls and facts.stalls._replace(places=()), deadlocks=())
    return profile


def is_outage(answer: str) -> bool:
    """Pyroscope gives one status for every failure after parsing, so the body must tell. A bad profile always has
    this code, while an outage can say `unavailable` or `deadline_exceeded`, or have no code at all."""
    return "invalid_argument" not in answer and "InvalidArgument" not in answer
