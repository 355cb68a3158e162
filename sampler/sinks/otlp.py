"""OTLP profiles over HTTP."""

import gzip
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import SplitResult

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceResponse

from sampler import transform
from sampler.formats import otlp
from sampler.model import ProfileData
from sampler.readers import unpack
from sampler.sinks.backend import Access, Backend, Refused
from sampler.sinks.endpoint import Endpoint
from sampler.sinks.names import Name
from sampler.sinks.parts import in_parts

_MAX_SAMPLES, _MAX_BYTES = 50_000, 4 << 20  # well under the 20 MiB that a collector takes by default
_RETRIED = {429, 502, 503, 504}
_HEADERS = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}


class Otlp(Backend):
    protocol = "otlp"

    def __init__(self, url: SplitResult, access: Access) -> None:
        self._endpoint, self._omitted = Endpoint(url, "/v1development/profiles", access), access.omitted
        self.address = self._endpoint.address

    def uploads(self, profile: ProfileData) -> Iterator[bytes]:
        kept = transform.relabelled(profile, lambda labels: {k: v for k, v in labels.items() if k not in self._omitted})
        return in_parts(kept, _MAX_SAMPLES, _MAX_BYTES)

    def send(self, name: Name, data: bytes) -> None:
        answer = self._endpoint.post({}, _HEADERS, gzip.compress(otlp.encode(unpack(data)), 6), _RETRIED)
        with suppress(DecodeError):
            partial = ExportProfilesServiceResponse.FromString(answer).partial_success
            if partial.rejected_profiles:
                reason = self._endpoint.redacted(partial.error_message)
                raise Refused(f"{partial.rejected_profiles} of its profiles were rejected: {reason}")
