"""Backends for the tests to push to."""

import gzip
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceRequest

from sampler.formats.pprof import message_class


class Receiver(ThreadingHTTPServer):
    """Gives the answers in `script` first, each a status, headers and a body. Then `take` decides."""

    def __init__(self, take, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.take, self.script, self.requests, self.taken = take, [], [], []
        self.is_open = threading.Event()
        self.is_open.set()
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.place = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, *_):
        pass  # a client that was killed


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body, url = self.server, self.rfile.read(int(self.headers["Content-Length"])), urlsplit(self.path)
        server.requests.append((time.monotonic(), self.headers))
        server.is_open.wait()
        status, headers, answer = server.script.pop(0) if server.script else (None, {}, b"")
        try:
            server.taken += [] if status else [server.take(url.path, dict(parse_qsl(url.query)), self.headers, body)]
        except AssertionError as error:
            status, answer = 400, str(error).encode()
        self.send_response(status or 200)
        for header in (*headers.items(), ("Content-Length", len(answer))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


def pyroscope(path, query, headers, body):
    """Enforces the server's default limits. Gives the service, and each sample's labels and last value."""
    assert path == "/ingest" and query["format"] == "pprof" and re.fullmatch(r"[\w.-]+", query["name"], re.ASCII)
    assert time.time() - 3600 < int(query["from"]) <= int(query["until"]), "outside of the ingestion window"
    data = gzip.decompress(body)
    assert len(data) <= 4 << 20, "too large"
    message = message_class().FromString(data)
    strings, samples = [text.decode() for text in message.string_table], []
    assert len(message.sample) <= 16_000, "too many samples"
    assert not any("-" in strings[each.type] for each in message.sample_type), "a sample type has a dash"
    for sample in message.sample:
        labels = {strings[each.key]: strings[each.str] for each in sample.label}
        assert len(sample.location_id) <= 1000 and len(labels) == len(sample.label) <= 30 - 5, "too deep, or too many"
        for key, value in labels.items():
            assert re.fullmatch(r"(?!__)[a-zA-Z_]\w*", key, re.ASCII) and 0 < len(value.encode()) <= 2048, "a bad label"
        samples.append((labels, sample.value[-1]))
    return query["name"], samples


def otlp(path, query, headers, body):
    assert path == "/v1development/profiles" and headers["Content-Type"] == "application/x-protobuf"
    request = ExportProfilesServiceRequest.FromString(gzip.decompress(body))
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
