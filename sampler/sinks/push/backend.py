"""What every backend has in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.sinks.store.names import Name


class Access(NamedTuple):
    headers: Mapping[str, str]
    authority: str | None  # a file of certificates to trust
    omitted: Collection[str]  # labels that a backend with series is spared
    has_trace_ids: bool = False  # whether Pyroscope gets them
    timeout: float = 15.0  # seconds, for a whole request
    client: tuple[str, str | None] | None = None  # the files of our own certificate and its key
    is_compressed: bool = True  # OTLP's requests


class Refused(Exception):
    """Another try would not help."""


class Postponed(Exception):
    def __init__(self, reason: str, delay: float = 0) -> None:
        """`delay` is the least that the backend asks for, in seconds."""
        super().__init__(reason)
        self.delay = delay


class Backend(ABC):
    protocol: str
    address: str  # without secrets

    @abstractmethod
    def uploads(self, profile: ProfileData) -> Iterator[bytes]:
        """Gzipped pprof, one for each request, so that a retry repeats nothing that has arrived."""

    @abstractmethod
    def send(self, name: Name, data: bytes) -> None:
        """Raises Refused or Postponed, whose text has no secret in it."""
