"""OTLP profiles over HTTP."""

import gzip
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import SplitResult

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceResponse

from stillframe.sampler.formats import otlp
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.sinks.push.backend import Access, Refused
from stillframe.sampler.sinks.push.endpoint import Endpoint
from stillframe.sampler.sinks.push.parts import Part
from stillframe.sampler.sinks.push.series import MAX_BYTES, SeriesBackend, is_outage


class Otlp(SeriesBackend):
    protocol = "otlp"

    def __init__(self, url: SplitResult, access: Access) -> None:
        super().__init__(access.omitted)
        self._endpoint, self._is_compressed = Endpoint(url, access, _is_passing), access.is_compressed
        self.address = self._endpoint.address

    def uploads(self, profile: ProfileData) -> Iterator[bytes]:
        return self._parts(self._spared(profile))

    def _max_bytes(self, profile: ProfileData) -> int:
        """Pyroscope makes a pprof of each type in a request, and they all count towards one burst."""
        return MAX_BYTES // len(profile.value_types)

    def _post(self, part: Part) -> None:
        headers, body = {"Content-Type": "application/x-protobuf"}, otlp.encode(part.profile)
        if self._is_compressed:
            headers["Content-Encoding"], body = "gzip", gzip.compress(body, 6)
        answer = self._endpoint.post({}, headers, body)
        with suppress(DecodeError):
            partial = ExportProfilesServiceResponse.FromString(answer).partial_success
            if partial.rejected_profiles:
                reason = self._endpoint.redacted(partial.error_message)
                raise Refused(f"{partial.rejected_profiles} of its profiles were rejected: {reason}")


def _is_passing(status: int, answer: str) -> bool:
    """The protocol makes 500 final, but Pyroscope gives it, with these words, for its rate limit and its outages."""
    if status == 500:
        return "failed to make a GRPC request" in answer and is_outage(answer)
    return status in (429, 502, 503, 504)
