"""OTLP profiles over HTTP."""

import gzip
from collections.abc import Iterator
from contextlib import suppress

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceResponse

from stillframe.sampler.formats import otlp
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.sinks.push.backend import Refused
from stillframe.sampler.sinks.push.parts import Part
from stillframe.sampler.sinks.push.series import MAX_BYTES, SeriesBackend, is_outage


class Otlp(SeriesBackend):
    protocol = "otlp"

    def uploads(self, profile: ProfileData) -> Iterator[bytes]:
        return self._parts(self._without_omitted(profile))

    def _max_bytes(self, profile: ProfileData) -> int:
        """Pyroscope makes a pprof of each type in a request, and they all count towards one burst."""
        return MAX_BYTES // len(profile.value_types)

    def _post(self, part: Part) -> None:
        headers, body = {"Content-Type": "application/x-protobuf"}, otlp.encode(part.profile)
        if self._access.is_compressed:
            headers["Content-Encoding"], body = "gzip", gzip.compress(body, 6)
        answer = self._endpoint.post({}, headers, body)
        with suppress(DecodeError):
            partial = ExportProfilesServiceResponse.FromString(answer).partial_success
            if partial.rejected_profiles:
                reason = self._endpoint.redacted(partial.error_message)
                raise Refused(f"{partial.rejected_profiles} of its profiles were rejected: {reason}")

    def _is_transient(self, status: int, answer: str) -> bool:
        """OTLP says not to retry a 500, but Pyroscope gives one, with these words, for its rate limit and outages."""
        if status == 500:
            return "failed to make a GRPC request" in answer and is_outage(answer)
        return status in (429, 502, 503, 504)
