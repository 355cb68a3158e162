"""The interface of a backend, its settings, and the two ways in which an upload can fail."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.sinks.store.names import Name


class Access(NamedTuple):
    headers: Mapping[str, str]
    ca_file: str | None  # a file of certificates to trust
    omitted: Collection[str]  # labels that are not sent to Pyroscope and OTLP
    has_trace_ids: bool = False  # whether Pyroscope gets them
    timeout: float = 15.0  # seconds, for a whole request
    client: tuple[str, str | None] | None = None  # the files of our own certificate and its key
    is_compressed: bool = True  # whether OTLP's requests are gzipped


class Refused(Exception):
    """An upload has failed, and another try would not help."""


class Postponed(Exception):
    def __init__(self, reason: str, delay: float = 0) -> None:
        """An upload has failed for now. `delay` is the seconds that the backend wants us to wait before any other."""
        super().__init__(reason)
        self.delay = delay


class Backend(ABC):
    protocol: str
    address: str  # without secrets

    @abstractmethod
    def uploads(self, profile: ProfileData) -> Iterator[bytes]:
        """Splits a profile into one gzipped pprof for each request, so that a retry repeats nothing that arrived."""

    @abstractmethod
    def send(self, name: Name, data: bytes) -> None:
        """Raises Refused or Postponed, whose text has no secret in it."""
