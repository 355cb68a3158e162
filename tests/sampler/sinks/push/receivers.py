"""Backends for the tests to push to."""

import gzip
import json
import re
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceRequest

from stillframe.sampler.formats.pprof.write import message_class


class Answer(Exception):
    """A status, headers and a body. With no status, the headers are the raw start of an answer that never ends."""


class Receiver(ThreadingHTTPServer):
    """Gives the answers in `script` first. Then `take` decides, and may raise one."""

    def __init__(self, take, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.take, self.script, self.requests, self.taken = take, [], [], []
        self.is_open = threading.Event()
        self.is_open.set()
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.place = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def handle_error(self, *_):
        pass  # a client that was killed


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append((time.monotonic(), self.headers))
        server.is_open.wait()
        try:
            if server.script:
                raise Answer(*server.script.pop(0))
            server.taken.append(server.take(url.path, dict(parse_qsl(url.query)), self.headers, body))
            self.answer(200, {"ETag": "0"}, b"")
        except Answer as answer:
            self.answer(*answer.args)
        except AssertionError as error:
            self.answer(400, {}, str(error).encode())

    do_GET = do_PUT = do_POST

    def answer(self, status, headers, body):
        if not status:
            self.wfile.write(headers)
            while self.wfile.write(body):  # until the client hangs up
                time.sleep(0.02)
        self.send_response(status)
        for header in (*headers.items(), ("Content-Length", len(body))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Rejected(Exception):
    """Pyroscope's own words, which each of its APIs wraps in its own way."""


class Pyroscope:
    """The rules of a server with its default limits, on /ingest and on OTLP. Gives the service and the samples."""

    BURST, RATE = 2 << 20, 4 << 20

    def __init__(self, max_series=5000):
        self.outage = None  # what its storage says meanwhile
        self.profiles = {}  # a series is a type and labels; one profile is kept for a series and millisecond
        self._max_series, self._series = max_series, set()
        self._room, self._filled = self.BURST, time.monotonic()

    def totals(self, **wanted):
        """By type, as a query gives them."""
        totals = Counter()
        for (kind, labels, _), total in self.profiles.items():
            totals[kind] += total * (labels >= {*wanted.items()})
        return totals

    def __call__(self, path, query, headers, body):
        try:
            return self._ingest(query, body) if path == "/ingest" else self._export(otlp(path, query, headers, body))
        except Rejected as error:
            if path != "/ingest":
                raise Answer(500, {}, f"failed to make a GRPC request: {error}".encode()) from None
            text = json.dumps({"code": "unknown", "message": f"pushing IngestInput-pprof failed {error}"})
            raise Answer(429 if "rate limit" in text else 422, {}, text.encode()) from None

    def _ingest(self, query, body):
        assert query["format"] == "pprof" and re.fullmatch(r"[\w.-]+", query["name"], re.ASCII)
        message = message_class().FromString(data := gzip.decompress(body))
        strings, samples = [text.decode() for text in message.string_table], []
        types = [(strings[each.type], strings[each.unit]) for each in message.sample_type]
        period, names = f"{strings[message.period_type.type]}:{strings[message.period_type.unit]}", dict(types)
        family = "wall" if "wall" in names else "process_cpu" if {"samples", "cpu"} & {*names} else types[-1][0]
        _require(not any("-" in name for name in names), "sample type contains -")
        for sample in message.sample:
            labels = {strings[each.key]: strings[each.str] for each in sample.label}
            _require(len(sample.location_id) <= 1000 and len(labels) == len(sample.label) <= 30 - 5, "too deep or many")
            for key, value in labels.items():
                _require(re.fullmatch(r"(?!__)[a-zA-Z_]\w*", key, re.ASCII) and 0 < len(value.encode()) <= 2048, key)
            samples.append((labels, sample.value[:]))
        kinds = [f"{family}:{name}:{unit}:{period}" for name, unit in types]
        self._push(kinds, {"service_name": query["name"]}, message.time_nanos, len(data), samples)
        return query["name"], [(labels, values[-1]) for labels, values in samples], len(data)

    def _export(self, request):
        tables, strings = request.dictionary, request.dictionary.string_table
        attributes = [(strings[each.key_strindex], each.value.string_value) for each in tables.attribute_table]
        for group in request.resource_profiles:
            resource = {each.key: each.value.string_value for each in group.resource.attributes}
            for profile in group.scope_profiles[0].profiles:
                own, period = (
                    f"{strings[each.type_strindex]}:{strings[each.unit_strindex]}"
                    for each in (profile.sample_type, profile.period_type)
                )
                _require(profile.period, "invalid metric name")
                kind, factor = f"{period.partition(':')[0]}:{own}:{period}", 1
                if (own, period) == ("samples:count", "cpu:nanoseconds"):
                    kind, factor = "process_cpu:cpu:nanoseconds:cpu:nanoseconds", profile.period
                samples = [
                    (dict(attributes[at] for at in each.attribute_indices), [each.values[0] * factor])
                    for each in profile.samples
                ]
                self._push([kind], resource, profile.time_unix_nano, profile.ByteSize() + tables.ByteSize(), samples)
        return request

    def _push(self, kinds, common, nanoseconds, size, samples):
        now = time.monotonic()
        self._room, self._filled = min(self._room + self.RATE * (now - self._filled), self.BURST), now
        if size > self._room:
            raise Rejected("resource_exhausted: push rate limit (4.0 MiB) exceeded")
        self._room -= size
        _require(time.time() - 3600 < nanoseconds / 1e9 < time.time() + 600, "profile is outside of ingestion window")
        _require(len(samples) <= 16_000, "the profile exceeds the samples count limit")
        if self.outage:
            raise Rejected(self.outage)
        profiles = Counter()
        for labels, values in samples:
            series = frozenset(pair for pair in (labels | common).items() if pair[0] != "span_id")
            for kind, value in zip(kinds, values, strict=True):
                profiles[kind, series, nanoseconds // 10**6] += value
        if len(active := self._series | {(kinds[0], series) for _, series, _ in profiles}) > self._max_series:
            raise Rejected("resource_exhausted: Maximum active series limit exceeded")
        self._series, self.profiles = active, dict(profiles) | self.profiles


def _require(condition, problem):
    if not condition:
        raise Rejected(f"invalid_argument: {problem}")


def otlp(path, query, headers, body):
    assert path == "/v1development/profiles" and headers["Content-Type"] == "application/x-protobuf"
    is_compressed = headers["Content-Encoding"] == "gzip"
    request = ExportProfilesServiceRequest.FromString(gzip.decompress(body) if is_compressed else body)
    tables = request.dictionary
    for table in (
        tables.mapping_table,
        tables.location_table,
        tables.function_table,
        tables.attribute_table,
        tables.stack_table,
    ):
        assert not table[0].ByteSize(), "entry 0 is not empty"
    assert not any(tables.link_table[0].trace_id) and not tables.string_table[0]
    return request


def anything(path, query, headers, body):
    return path
