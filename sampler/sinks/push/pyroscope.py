"""Pyroscope's ingest API, within its default limits."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from urllib.parse import SplitResult

from stillframe.sampler.model import transform
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.sinks.push.backend import Access, Postponed
from stillframe.sampler.sinks.push.parts import Part
from stillframe.sampler.sinks.push.series import SeriesBackend, is_outage

_MAX_DEPTH = 1000
_MAX_LABELS, _MAX_KEY, _MAX_VALUE = 20, 1024, 2048  # a series has up to 30 labels, some of them the server's
_FIRST_KEYS = ("service", "host", "pod", "container", "endpoint", "trace_id", "span_id")


class Pyroscope(SeriesBackend):
    protocol = "pyroscope"

    def __init__(self, url: SplitResult, access: Access) -> None:
        # Pyroscope before 2.1 makes a series for each trace_id. No version does so for span_id.
        omitted = [*access.omitted, *["trace_id"] * (not access.has_trace_ids)]
        super().__init__(url, access._replace(omitted=[*omitted, *map(_valid_name, omitted)]))

    def uploads(self, profile: ProfileData) -> Iterator[bytes]:
        for of_service in transform.group(transform.relabelled(profile, self._labels), "service").values():
            of_service.value_types = tuple(x._replace(name=_valid_name(x.name)) for x in of_service.value_types)
            yield from self._parts(transform.truncated(of_service, _MAX_DEPTH))

    def _labels(self, labels: dict[str, str]) -> dict[str, str]:
        keys = sorted((key for key in labels if labels[key] and key not in self._omitted), key=_FIRST_KEYS.__contains__)
        fitted = {_valid_name(key): _cut(labels[key]) for key in islice(reversed(keys), _MAX_LABELS)}
        return {key + "_" * (key == "service_name"): value for key, value in fitted.items()}

    def _post(self, part: Part) -> None:
        profile = part.profile
        service = profile.labels_of(next(iter(profile.totals))[1]).get("service", "python")
        query = {
            "name": re.sub(r"[^a-zA-Z0-9_.-]", "_", service),
            "from": profile.start_time // 10**9,  # the server goes by the time in the pprof
            "until": -(-(profile.start_time + profile.duration) // 10**9),
            "format": "pprof",
            "spyName": "stillframe",
        }
        try:
            self._endpoint.post(query, {"Content-Type": "application/octet-stream"}, part.data)
        except Postponed as error:
            if "series limit" in str(error):
                raise Postponed(f"{error}. {_advice_on_series(profile)}", error.delay) from None
            raise

    def _is_transient(self, status: int, answer: str) -> bool:
        if status == 422:
            return "pushing IngestInput" in answer and is_outage(answer)
        return status in (408, 429) or status >= 500


def _advice_on_series(profile: ProfileData) -> str:
    counts = Counter(profile.strings[key] for key, _ in {pair for labels in profile.label_sets for pair in labels})
    del counts["span_id"]
    for key, count in counts.most_common(1):
        if count > 1:
            return f"The label `{key}` has {count} values in this upload: add it to --push-omit, or raise the limit."
    return "Raise the tenant's limit."


def _valid_name(text: str) -> str:
    """Makes a name that Prometheus allows. It begins with a letter, as the server reserves two leading underscores."""
    word = re.sub(r"[^a-zA-Z0-9_]", "_", text)
    return ("x" * (not word[:1].isalpha()) + word)[:_MAX_KEY]


def _cut(value: str) -> str:
    return value.encode(errors="backslashreplace")[:_MAX_VALUE].decode(errors="ignore")
