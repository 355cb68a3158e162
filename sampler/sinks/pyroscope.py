"""Pyroscope's ingest API, within its default limits."""

import re
from collections.abc import Iterator
from itertools import islice
from urllib.parse import SplitResult

from sampler import transform
from sampler.model import ProfileData
from sampler.readers import unpack
from sampler.sinks.backend import Access, Backend
from sampler.sinks.endpoint import Endpoint
from sampler.sinks.names import Name
from sampler.sinks.parts import in_parts

_MAX_SAMPLES, _MAX_BYTES, _MAX_DEPTH = 16_000, 4 << 20, 1000
_MAX_LABELS, _MAX_KEY, _MAX_VALUE = 20, 1024, 2048  # a series has up to 30 labels, some of them the server's
_FIRST_KEYS = ("service", "host", "pod", "container", "endpoint", "trace_id", "span_id")
_RETRIED = {408, 429, *range(500, 600)}


class Pyroscope(Backend):
    protocol = "pyroscope"

    def __init__(self, url: SplitResult, access: Access) -> None:
        self._endpoint, self._omitted = Endpoint(url, "/ingest", access), access.omitted
        self.address = self._endpoint.address

    def uploads(self, profile: ProfileData) -> Iterator[bytes]:
        for of_service in transform.group(transform.relabelled(profile, self._labels), "service").values():
            of_service.value_types = tuple(each._replace(name=_word(each.name)) for each in of_service.value_types)
            yield from in_parts(transform.truncated(of_service, _MAX_DEPTH), _MAX_SAMPLES, _MAX_BYTES)

    def _labels(self, labels: dict[str, str]) -> dict[str, str]:
        keys = sorted((key for key in labels if labels[key] and key not in self._omitted), key=_FIRST_KEYS.__contains__)
        fitted = {_word(key): _cut(labels[key]) for key in islice(reversed(keys), _MAX_LABELS)}
        return {key + "_" * (key == "service_name"): value for key, value in fitted.items()}

    def send(self, name: Name, data: bytes) -> None:
        profile = unpack(data)
        service = profile.labels_of(next(iter(profile.totals))[1]).get("service", "python")
        query = {
            "name": re.sub(r"[^a-zA-Z0-9_.-]", "_", service),
            "from": name.start // 1000,
            "until": -(-name.end // 1000),
            "format": "pprof",
            "spyName": "stillframe",
        }
        self._endpoint.post(query, {"Content-Type": "application/octet-stream"}, data, _RETRIED)


def _word(text: str) -> str:
    """As Prometheus has names. Those that begin with two underscores are the server's."""
    word = re.sub(r"[^a-zA-Z0-9_]", "_", text)
    return ("x" * (not word[:1].isalpha()) + word)[:_MAX_KEY]


def _cut(value: str) -> str:
    return value.encode(errors="backslashreplace")[:_MAX_VALUE].decode(errors="ignore")
