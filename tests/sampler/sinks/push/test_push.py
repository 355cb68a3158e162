"""Pushing: to moto's S3, and to receivers that decode and check what the other protocols get."""

import base64
import gzip
import json
import os
import ssl
import time
from email.utils import formatdate
from itertools import pairwise
from urllib.parse import urlsplit

import boto3
import pytest
import trustme
from moto.server import ThreadedMotoServer
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceResponse

from stillframe.attach.process.procfs import cpu_time
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats.loading import unpack
from stillframe.sampler.formats.pprof import write
from stillframe.sampler.model.data import ValueType
from stillframe.sampler.model.hangs import Deadlock, DeadlockedThread, StallPlace, Stalls, StallsAt, StallSum
from stillframe.sampler.sinks.push import retries
from stillframe.sampler.sinks.push.addresses import backend_at, protocol_of
from stillframe.sampler.sinks.push.backend import Access, Postponed
from stillframe.sampler.sinks.push.endpoint import Endpoint
from stillframe.sampler.sinks.push.spool import Spool
from stillframe.sampler.sinks.store.directory import Store
from tests.harness import Recorded, interpreter, let_work, made_profile, stillframe, stored, unique, wait_until
from tests.sampler.native_profiles import job
from tests.sampler.sinks.push.receivers import Answer, Pyroscope, Receiver, anything, otlp

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
CPU = {"pyroscope": "process_cpu:cpu:nanoseconds:cpu:nanoseconds", "otlp": "cpu:cpu:nanoseconds:cpu:nanoseconds"}
OTEL = "OTEL_EXPORTER_OTLP_"


@pytest.fixture
def receive():
    started = []
    yield lambda *arguments: started.append(Receiver(*arguments)) or started[-1]
    for each in started:
        each.is_open.set()
        each.shutdown()
        each.server_close()


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    """Sets variables, for us and for what we start. None of this machine's own may lead a backend elsewhere."""
    for name in [each for each in os.environ if each.startswith(("AWS_", "OTEL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.02)
    return lambda prefix="", **given: [monkeypatch.setenv(prefix + name, str(given[name])) for name in given]


def period(samples, ago=0):
    data = made_profile(samples)._data
    data.start_time = time.time_ns() - ago * 10**9
    return data


def traced(count, **labels):
    ids = ({"trace_id": f"{n + 1:032x}", "span_id": f"{n + 1:016x}"} for n in range(count))
    return [("main;work", 1, {"service": "shop", **each, **labels}) for each in ids]


class Pushing:
    """A spool for a URL, and what it has said."""

    def __init__(self, directory, url, **access):
        self._warnings, self.store = [], Store(directory, 10**6, 1 << 30)
        backend = backend_at(*protocol_of(url), Access({}, None, ["pid"])._replace(**access), self._warnings.append)
        self.spool = Spool(self.store, backend, 1 << 30, self._warnings.append)
        self.counts = self.spool.counts

    @property
    def said(self):
        return "\n".join(self._warnings)

    def push(self, *periods, kind="cpu"):
        """Waits until none is left."""
        for each in periods or [period([("work", 1)])]:
            self.spool.add(each, kind)
        wait_until(lambda: not self.spool.waiting() or time.sleep(0.02))  # each look takes the GIL from the sender
        return self


@pytest.fixture
def pushing(tmp_path):
    return lambda url, **access: Pushing(tmp_path / unique(), url, **access)


@pytest.fixture
def snapshot(target, tmp_path):
    flags = "snapshot", "--pid", target.pid, "--store", tmp_path / "s", "-d", 0.3
    return lambda *more, **options: stillframe(*flags, *more, **options)


@pytest.mark.parametrize("protocol", ["pyroscope", "otlp"])
def test_the_names_and_addresses_in_hangs_are_not_uploaded(receive, pushing, protocol):
    data, one = period([("work", 1)]), StallSum(1, 123_456_789, 123_456_789)
    place = StallPlace("view", state="blocked", waits_on="private:5432", held_by="private", task_name="private")
    deadlock = Deadlock(7, (DeadlockedThread(8, "private", "lock", "private"),))
    facts = data.facts = data.facts._replace(stalls=Stalls(one, (StallsAt(place, one),)), deadlocks=(deadlock,))
    receiver = receive(lambda path, query, headers, body: gzip.decompress(body))
    pushing(f"{protocol}+http://{receiver.place}").push(data)
    (sent,) = receiver.taken
    assert b"private" not in sent and b"123456789" in sent and data.facts == facts


def test_pyroscope_gets_every_sample_within_its_limits(receive, pushing):
    odd = {"service": "a b{c=d}", "__name__": "x", "user.id": "\udcff" * 512, "9": "y", "empty": "", "pid": "7"}
    samples = traced(17_000) + [(f"{n}{'x' * 4000}", 1, {"service": "long"}) for n in range(600)]  # over a burst
    samples += [(";".join(["deep"] * 3000), 1, odd | {f"k{n}": "v" for n in range(64)}), ("work", 1, odd)]
    receiver = receive(server := Pyroscope())
    assert not pushing(f"pyroscope+http://{receiver.place}").push(period(samples)).counts["given_up"]
    assert server.totals()[CPU["pyroscope"]] == len(samples) * 10**7
    assert {name for name, _, _ in receiver.taken} == {"a_b_c_d_", "long", "shop"}
    assert max(size for _, _, size in receiver.taken) <= 1 << 20
    keys = {frozenset(labels) for _, part, _ in receiver.taken for labels, _ in part}
    assert keys > {frozenset({"service", "x__name__", "user_id", "x9"}), frozenset({"service", "span_id"})}


def test_native_frames_reach_both_kinds_of_backend_with_their_mappings(receive, pushing):
    data = job()._data
    data.start_time = time.time_ns()
    pyroscope, collector = receive(lambda *request: unpack(request[-1])), receive(otlp)
    pushing(f"pyroscope+http://{pyroscope.place}").push(data)
    pushing(f"otlp+http://{collector.place}").push(data)
    sent = {each.native for each in data.locations if each.native}
    assert {each.native for each in pyroscope.taken[0].locations} == {None, *sent}
    tables = collector.taken[0].dictionary
    assert {each.address for each in tables.location_table if each.mapping_index} == {each.address for each in sent}


def test_otlp_is_split_for_pyroscope_too(receive, pushing):
    receiver = receive(server := Pyroscope())
    pushing(f"otlp+http://{receiver.place}").push(period([(f"f:{n // 127};g:{n % 127}", 1) for n in range(16_001)]))
    assert server.totals()[CPU["otlp"]] == 16_001 * 10**7


def test_large_uploads_that_another_run_spooled_with_one_timestamp_arrive_whole_and_once(receive, pushing):
    receiver = receive(server := Pyroscope(max_series=10))
    to = pushing(f"pyroscope+http://{receiver.place}")
    to.push(period([("first", 1, {"service": "other"})]))
    (directory,), start = os.scandir(f"{to.store.directory}/spool"), time.time_ns()
    large = [(f"{n}{'x' * 4000}", 1, labels) for n, (_, _, labels) in enumerate(traced(950))]
    for samples in large, traced(50), traced(50):
        (part := period(samples)).start_time = start
        to.store.put(to.store.name(start, part.duration, "cpu"), write.encode(part), directory.path)

    def fails_midway(*request):
        server.outage = "unavailable" if len(receiver.requests) == 4 else None
        return server(*request)

    receiver.take = fails_midway
    assert to.spool.drain(time.monotonic() + 120) and to.counts["failures"]
    assert server.totals(service="shop")[CPU["pyroscope"]] == 1050 * 10**7
    assert sum(len(samples) for _, samples, _ in receiver.taken) == 1 + 1050


@pytest.mark.parametrize("protocol", CPU)
def test_cpu_wall_and_gil_time_arrive_as_different_types(receive, pushing, protocol):
    receiver = receive(server := Pyroscope())
    to = pushing(f"{protocol}+http://{receiver.place}")
    for kind, times in ("cpu", {"cpu": 10**7}), ("wall", {"wall": 22, "cpu": 33}), ("gil", {"wall": 44}):
        data = period([("work", 1)])
        data.value_types = (data.value_types[0], *(ValueType(name, "nanoseconds") for name in times))
        data.totals = {key: [1, *times.values()] for key in data.totals}
        to.push(data, kind=kind)
    assert {kind: total for kind, total in server.totals().items() if kind.split(":")[2] == "nanoseconds"} == {
        **dict.fromkeys((CPU[protocol], CPU["pyroscope"]), 10**7),
        "wall:wall:nanoseconds:wall:nanoseconds": 22,
        "wall:cpu:nanoseconds:wall:nanoseconds": 33,
        "gil:gil:nanoseconds:gil:nanoseconds": 44,
    }


@pytest.mark.parametrize("protocol", CPU)
def test_an_upload_whose_answer_was_lost_is_counted_once(receive, pushing, protocol):
    def times_out(*request):
        server(*request)
        receiver.take = server
        raise Answer(504, {}, b"")

    server, receiver = Pyroscope(), receive(times_out)
    assert pushing(f"{protocol}+http://{receiver.place}").push().counts == {"sent": 1, "failures": 1, "given_up": 0}
    assert server.totals()[CPU[protocol]] == 10**7


def test_totals_equal_the_stores_after_an_outage_and_at_a_lowered_rate(receive, agent, start, environment):
    target, servers = start(interpreter("3.12"), "traced.py", 200), {each: Pyroscope(max_series=20) for each in CPU}
    receivers = {protocol: receive(server) for protocol, server in servers.items()}
    for server in servers.values():
        server.outage = "at least 1 live replicas required, could only find 0"
    environment(OTEL, ENDPOINT=f"http://{receivers['otlp'].place}")
    urls = "--push=otlp", f"--push=pyroscope+http://{receivers['pyroscope'].place}"
    running = agent("--pid", target.pid, "--period", 0.3, "--rate", 2000, "--budget", "0.5%", "--push-omit=pid", *urls)
    wait_until(lambda: "status 422" in running.log and "status 500" in running.log)
    for server in servers.values():
        server.outage = None
    running.says("over --budget")
    let_work(target.pid, cpu_time(target.pid) / 2e9)  # so that a third of its CPU time is sampled at the lower rate
    profiles = running.stop()
    if any(running.store.glob("spool/*/*.pb.gz")):  # a busy machine can outlast the five seconds at the end
        agent("--match", unique(), *urls)
        wait_until(lambda: not any(running.store.glob("spool/*/*.pb.gz")))
    assert len({each.labels.get("trace_id") for profile in profiles for each in profile.samples}) > 20
    total, period = sum(each.sum("cpu") for each in profiles), 10**9 // 2000
    converted = {"otlp": {CPU["pyroscope"]: pytest.approx(total, abs=period / 2 * len(profiles))}, "pyroscope": {}}
    assert period * sum(each.taken for each in profiles) < 0.9 * total
    for protocol, server in servers.items():
        times = {kind: total for kind, total in server.totals().items() if ":cpu:nanoseconds:" in kind}
        assert times == {CPU[protocol]: total, **converted[protocol]}


def test_trace_ids_go_to_pyroscope_on_request_and_its_series_limit_names_the_label(receive, pushing):
    receiver = receive(Pyroscope(max_series=5))
    to = pushing(f"pyroscope+http://{receiver.place}", has_trace_ids=True)
    to.spool.add(period(traced(6)), "cpu")
    wait_until(lambda: "`trace_id` has 6 values in this upload: add it to --push-omit" in to.said)
    receiver.take = Pyroscope()
    assert to.spool.drain(time.monotonic() + 120) and all("trace_id" in labels for labels, _ in receiver.taken[0][1])


@pytest.mark.parametrize(("container", "key"), [("web", "container.name"), ("3f2a91c05f2a", "container.id")])
def test_otlp_has_resources_attributes_stacks_and_ids_in_the_link_table(receive, pushing, container, key):
    labels = {
        "service": "shop",
        "pod": "shop-1",
        "container": container,
        "tenant": "acme",
        "trace_id": TRACE,
        "span_id": SPAN,
        "thread_id": "7",
    }
    receiver = receive(otlp)
    pushing(f"otlp+http://{receiver.place}").push(period([("main:3;work\udcff:12", 5, labels)]))
    (request,) = receiver.taken
    tables, strings, (group,) = request.dictionary, request.dictionary.string_table, request.resource_profiles
    assert {x.key: x.value.string_value for x in group.resource.attributes} == {
        "service.name": "shop",
        "k8s.pod.name": "shop-1",
        key: container,
    }
    profiles = {strings[each.sample_type.type_strindex]: each for each in group.scope_profiles[0].profiles}
    (sample,) = profiles["cpu"].samples
    assert (sample.values, profiles["samples"].samples[0].values) == ([5 * 10**7], [5])
    assert profiles["cpu"].duration_nano == 10**10 and len(profiles["cpu"].profile_id) == 16
    link, attributes = (
        tables.link_table[sample.link_index],
        map(tables.attribute_table.__getitem__, sample.attribute_indices),
    )
    assert (link.trace_id.hex(), link.span_id.hex()) == (TRACE, SPAN)
    assert {strings[x.key_strindex]: x.value.string_value or x.value.int_value for x in attributes} == {
        "tenant": "acme",
        "thread.id": 7,
    }
    lines = [tables.location_table[each].lines[0] for each in tables.stack_table[sample.stack_index].location_indices]
    frames = [(strings[tables.function_table[each.function_index].name_strindex], each.line) for each in lines]
    assert frames == [(r"work\udcff", 12), ("main", 3)]


@pytest.mark.parametrize(
    ("protocol", "status", "text", "is_retried"),
    [
        ("otlp", 503, "no", True),
        ("otlp", 500, "no", False),
        ("otlp", 500, "failed to make a GRPC request: invalid_argument: too old", False),
        ("otlp", 400, "no", False),
        ("pyroscope", 500, "no", True),
        ("pyroscope", 307, "no", False),
        ("pyroscope", 422, "pushing IngestInput-pprof failed deadline_exceeded: context deadline exceeded", True),
        ("pyroscope", 422, "parsing IngestInput-pprof failed unexpected EOF", False),
    ],
)
def test_each_protocol_is_retried_by_its_own_rules(receive, pushing, protocol, status, text, is_retried):
    (receiver := receive(Pyroscope())).script = [(status, {"Location": "/elsewhere"}, text.encode())]
    to = pushing(f"{protocol}+http://{receiver.place}").push()
    assert to.counts == {"sent": is_retried, "failures": 1, "given_up": not is_retried}
    assert len(receiver.requests) == 1 + is_retried and f"status {status} {text}" in to.said


def test_retry_after_holds_for_all_uploads_and_a_partial_rejection_is_counted_not_retried(receive, pushing):
    partly = ExportProfilesServiceResponse(partial_success={"rejected_profiles": 1, "error_message": "too odd"})
    (receiver := receive(otlp)).script = [(429, {"Retry-After": "1"}, b""), (200, {}, partly.SerializeToString())]
    to = pushing(f"otlp+http://{receiver.place}").push(period([("work", 1)]), period([("work", 1)]))
    (first, _), (second, _), _ = receiver.requests
    assert second - first >= 1 and to.counts["given_up"] == 1 and "rejected: too odd" in to.said


def test_retry_after_is_seconds_or_a_date_up_to_an_hour_and_is_ignored_if_malformed(receive):
    receiver = receive(anything)
    endpoint = Endpoint(urlsplit(f"http://{receiver.place}/"), Access({}, None, []), lambda *_: True)

    def delay(header):
        receiver.script = [(503, {"Retry-After": header}, b"")]
        with pytest.raises(Postponed) as caught:
            endpoint.post({}, {}, b"")
        return caught.value.delay

    assert [delay(each) for each in ("120", " 7 ", "86400", "Fri, 01 Jan 2100 00:00:00 GMT")] == [120, 7, 3600, 3600]
    due = int(time.time()) + 600
    assert 600 >= delay(formatdate(due, usegmt=True)) >= due - time.time()
    past, impossible = "Sun, 06 Nov 1994 08:49:37 GMT", f"Sun, 06 Nov {'9' * 30} 08:49:37 GMT"
    assert {delay(each) for each in ("", "soon", "-5", "1.5", "9" * 5000, past, impossible)} == {0}


def test_an_upload_that_has_grown_too_old_is_given_up_and_logged(receive, pushing):
    to = pushing(f"pyroscope+http://{receive(Pyroscope()).place}").push(period([("work", 1)], ago=7200))
    assert to.counts["given_up"] == 1 and "gave up pushing" in to.said and "ingestion window" in to.said


def test_uploads_that_never_pass_hold_up_no_other_and_are_given_up_in_the_end(receive, pushing, monkeypatch):
    def dislikes_one_service(path, query, *_):
        if query["name"] == "bad":
            raise Answer(429, {}, b"")

    receiver = receive(dislikes_one_service)
    to = pushing(f"pyroscope+http://{receiver.place}")
    monkeypatch.setattr(retries, "LONGEST_PAUSE", 0.02)
    monkeypatch.setattr(retries, "MAX_STRIKES", 3)
    for service in ["bad"] * 3 + ["good"] * 2:
        to.spool.add(period([("work", 1, {"service": service})]), "cpu")
    wait_until(lambda: to.counts["sent"] == 2)
    assert not to.counts["given_up"]
    given_up = "it keeps failing while others arrive: status 429"
    wait_until(lambda: to.said.count(given_up) == 3 or to.spool.add(period([("work", 1)]), "cpu"))
    assert to.push().counts["given_up"] == 3


def test_an_outage_gets_ever_fewer_requests_however_many_uploads_wait_and_loses_none(receive, pushing, monkeypatch):
    monkeypatch.setattr(retries, "MAX_STRIKES", 2)
    (receiver := receive(server := Pyroscope())).script = [(503, {}, b"")] * 5
    receiver.is_open.clear()
    to = pushing(f"pyroscope+http://{receiver.place}")
    for _ in range(20):
        to.spool.add(period([("work", 1)]), "cpu")
    receiver.is_open.set()
    assert to.push().counts == {"sent": 21, "failures": 5, "given_up": 0}
    pauses = [later - earlier for (earlier, _), (later, _) in pairwise(receiver.requests[:6])]
    assert all(pause >= 0.8 * retries.FIRST_PAUSE * 2**n for n, pause in enumerate(pauses))
    assert sum(total for kind, total in server.totals().items() if ":samples:" in kind) == 21


def test_a_long_outage_gives_up_nothing(receive, pushing, monkeypatch):
    monkeypatch.setattr(retries, "LONGEST_PAUSE", 0)
    (receiver := receive(otlp)).script = [(503, {}, b"")] * 3 * retries.MAX_STRIKES
    assert pushing(f"otlp+http://{receiver.place}").push().counts["sent"] == 1


@pytest.mark.parametrize("begun", [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.1 200 OK\r\n\r\n"], ids=["headers", "body"])
def test_an_answer_that_drips_is_a_failure_and_the_upload_is_tried_again(receive, pushing, environment, begun):
    (receiver := receive(otlp)).script = [(None, begun, b"x")]
    environment(OTEL, TIMEOUT=300)
    to = pushing(f"otlp+http://{receiver.place}").push()
    assert to.counts["failures"] and receiver.taken and "no whole answer within 0.3 s" in to.said


def test_the_environments_headers_go_to_its_endpoint_alone(receive, pushing, environment):
    own, other, secret = receive(anything), receive(anything), unique()
    environment(OTEL, ENDPOINT=f"http://{own.place}/base/", HEADERS=f"authorization = Bearer%20{secret}, a=b=,")
    environment(OTEL, COMPRESSION=" None", PROTOCOL="HTTP/protobuf")
    own.script = [(503, {}, secret.encode())]
    assert "status 503 [secret]" in pushing(" OTLP ").push().said
    pushing(f"otlp+http://{own.place}/base", headers={"A": "flag"}).push()
    assert own.taken == ["/base/v1development/profiles"] * 2
    sent = [
        [headers.get_all(name) for name in ("Authorization", "a", "Content-Encoding")] for _, headers in own.requests
    ]
    assert sent[1:] == [[[f"Bearer {secret}"], [value], None] for value in ("b=", "flag")]

    assert f"{OTEL}HEADERS is not used" in pushing(f"otlp+http://{other.place}/base").push().said
    pushing(f"otlp+http://{own.place}/elsewhere").push()
    pushing(f"pyroscope+http://{own.place}/base").push()
    assert not any("Authorization" in headers for _, headers in other.requests + own.requests[3:])

    environment(OTEL, PROFILES_ENDPOINT=f"http://{other.place}/as/it/is", PROFILES_HEADERS="b=c")
    pushing("otlp").push()
    assert other.taken[-1] == "/as/it/is" and [other.requests[-1][1][name] for name in "ab"] == [None, "c"]


def test_the_environments_certificates_are_used_and_only_push_starts_uploads(receive, snapshot, environment, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode, client = ssl.CERT_REQUIRED, authority.issue_cert("client.test")
    files = {
        "CERTIFICATE": authority.cert_pem,
        "CLIENT_CERTIFICATE": client.cert_chain_pems[0],
        "CLIENT_KEY": client.private_key_pem,
    }
    for name, blob in files.items():
        blob.write_to_path(tmp_path / name)
    own, other = receive(otlp, context), receive(otlp, context)
    environment(OTEL, ENDPOINT=f"https://{own.place}", **{name: tmp_path / name for name in files})
    snapshot()
    assert not own.requests
    assert Pushing(tmp_path / "own", "otlp").push().counts["sent"] and own.taken
    to = Pushing(tmp_path / "other", f"otlp+https://{other.place}", ca_file=str(tmp_path / "CERTIFICATE"))
    to.spool.add(period([("work", 1)]), "cpu")
    wait_until(lambda: to.counts["failures"] or other.requests)
    assert not other.requests and "CLIENT_CERTIFICATE is not used" in to.said
    os.unlink(next((tmp_path / "other").glob("spool/*/*.pb.gz")))  # or it would go on trying


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"PROTOCOL": "grpc"}, f"speaks only http/protobuf. Set {OTEL}PROFILES_PROTOCOL"),
        ({"ENDPOINT": ""}, "ENDPOINT is not set"),
        ({"PROFILES_ENDPOINT": "user:hunter2@host"}, "PROFILES_ENDPOINT is no HTTP URL"),
        ({"HEADERS": "Bearer hunter2"}, "HEADERS is malformed"),
        ({"HEADERS": "a=hunter2%0Ab: c"}, "HEADERS is malformed"),
        ({"CLIENT_KEY": __file__}, "without a certificate"),
        ({"CLIENT_CERTIFICATE": __file__}, "as PEM"),
    ],
)
def test_an_environment_that_cannot_work_is_refused_at_the_start(receive, pushing, environment, given, said):
    environment(OTEL, **{"ENDPOINT": f"https://{receive(otlp).place}", **given})
    with pytest.raises((ValueError, ProfileError), match=said) as caught:
        pushing("otlp")
    assert "hunter2" not in str(caught.value)


@pytest.fixture
def s3(receive, environment, tmp_path):
    """One mock as S3 and as every source of credentials, the instance's metadata service included."""
    mock = receive(anything)
    environment("AWS_", **dict.fromkeys(["ENDPOINT_URL", "METADATA_ENDPOINT"], f"http://{mock.place}"))
    environment(HOME=tmp_path)
    return mock


@pytest.mark.parametrize(
    ("status", "error", "said"),
    [
        (301, "<Code>PermanentRedirect</Code>", "not in the region us-east-1. Set AWS_REGION to its region"),
        (400, "<Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region>", "Set AWS_REGION to eu-west-1"),
        (403, "<Code>SignatureDoesNotMatch</Code>", "from AWS_ACCESS_KEY_ID are wrong or expired"),
        (400, "<Code>ExpiredToken</Code>", "from AWS_ACCESS_KEY_ID are wrong or expired"),
        (403, "<Code>AccessDenied</Code>", "need s3:PutObject"),
        (503, "<Code>SlowDown</Code>", "will try again"),
    ],
)
def test_s3s_wrong_region_or_credentials_are_named_and_not_tried_again(s3, pushing, environment, status, error, said):
    environment("AWS_", ACCESS_KEY_ID="id", SECRET_ACCESS_KEY="secret")
    s3.script = [(status, {}, f"<Error>{error}</Error>".encode())]
    to = pushing("s3://profiles").push()
    assert said in to.said and to.counts["given_up"] == (status != 503) and len(s3.requests) == 1 + (status == 503)


def test_s3_without_credentials_gives_up_and_says_that_a_profile_is_not_read(s3, pushing, environment, tmp_path):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text("[shop]\naws_access_key_id=id\naws_secret_access_key=secret\n")
    environment(AWS_PROFILE="shop")
    s3.script = [(503, {}, b"")] * 100
    to = pushing("s3://profiles").push()
    assert to.counts["given_up"] and "no credentials came" in to.said and "AWS_PROFILE is not read" in to.said
    environment(AWS_ACCESS_KEY_ID="id")
    with pytest.raises(ProfileError, match="only one of"):
        pushing("s3://profiles")


def test_s3_takes_a_pods_credentials_and_waits_for_their_source(s3, pushing, environment, tmp_path):
    (token := tmp_path / "token").write_text("token")
    environment("AWS_CONTAINER_", CREDENTIALS_FULL_URI=f"http://{s3.place}/role", AUTHORIZATION_TOKEN_FILE=token)
    role = {"AccessKeyId": "POD", "SecretAccessKey": "s", "Token": "t", "Expiration": "2100-01-01T00:00:00Z"}
    s3.script = [*[(503, {}, b"")] * 4, (200, {}, json.dumps(role).encode())]
    assert pushing("s3://profiles").push().counts["sent"] and "Credential=POD/" in s3.requests[-1][1]["Authorization"]
    token.write_text("token\n")
    assert "for a line break" in pushing("s3://profiles").push().said


def test_a_hung_backend_delays_nothing_and_the_bounded_spool_survives_a_kill(receive, agent, target):
    (receiver := receive(Pyroscope())).is_open.clear()
    backend = "--push", f"http://{receiver.place}/ingest"
    running = agent("--pid", target.pid, "--period", 0.1, "--spool-size", "2KiB", "--listen", 0, *backend)
    wait_until(lambda: running.metric("pushes_given_up_total") > 3)
    running.process.kill()
    running.process.wait()
    waiting = [*running.store.glob("spool/*/*.pb.gz")]
    assert len(receiver.requests) == 1 and "the spool is full" in running.log
    assert 2 < len(waiting) < len(stored(running.store)) and sum(x.stat().st_size for x in waiting) < 4000
    receiver.script = [(503, {}, b"")]  # for the request that was cut off
    receiver.is_open.set()
    wait_until(lambda: not receiver.script)
    agent("--match", unique(), *backend)
    wait_until(lambda: len(receiver.taken) == len(waiting) and not any(path.exists() for path in waiting))
    assert all("thread_id" not in labels for _, samples, _ in receiver.taken for labels, _ in samples)


def test_tls_is_verified_and_secrets_reach_only_the_backend(receive, agent, target, snapshot, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    receiver, password, key = receive(otlp, context), unique(), unique()
    basic = base64.b64encode(f"user:{password}".encode()).decode()
    url, environment = (
        f"otlp+https://user:{password}@{receiver.place}",
        {**os.environ, "STILLFRAME_PUSH_HEADER": f"X-Key: {key}"},
    )
    trusting = "--push", url, "--push-ca", tmp_path / "ca.pem"

    receiver.script = [(401, {}, f"{basic} {password} {key} are wrong".encode())]
    said = snapshot(*trusting, env=environment, status=1).stderr
    said += snapshot(*trusting, env=environment).stderr
    assert len(receiver.taken) == 1 and "status 401 [secret]" in said
    assert [receiver.requests[-1][1][name] for name in ("Authorization", "X-Key")] == [f"Basic {basic}", key]
    running = agent("--pid", target.pid, "--period", 0.1, "--listen", 0, "--push", url, env=environment)
    running.says("CERTIFICATE_VERIFY_FAILED")
    assert running.metric("push_failures_total") and len(receiver.requests) == 2
    said += running.log + running.get("/metrics").decode() + repr([*tmp_path.rglob("*")])
    said += "".join(repr(each.message) for each in stored(tmp_path, "**/*.pb.gz"))
    for flags in ["--push", f"https://user:{password}@host"], ["--push-header", key], [f"--psuh={url}"]:
        said += snapshot(*flags, status=2).stderr
    assert not any(secret in said for secret in (password, key, basic))


def test_s3_gets_the_stored_profile_and_a_refusal_fails_the_snapshot(snapshot, tmp_path):
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    try:
        endpoint, secret = f"http://127.0.0.1:{server.get_host_and_port()[1]}", unique()
        client = boto3.client(
            "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="id", aws_secret_access_key=secret
        )
        environment = {
            **os.environ,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_METADATA_ENDPOINT": endpoint,
            "AWS_ACCESS_KEY_ID": "id",
            "AWS_SECRET_ACCESS_KEY": secret,
        }
        said = snapshot("--push", "s3://profiles/shop", env=environment, status=1).stderr
        assert "status 404 NoSuchBucket" in said and secret not in said
        client.create_bucket(Bucket="profiles")
        snapshot("--push", "s3://profiles/shop", env=environment)
        (key,) = (each["Key"] for each in client.list_objects_v2(Bucket="profiles")["Contents"])
        uploaded = Recorded(client.get_object(Bucket="profiles", Key=key)["Body"].read())
    finally:
        server.stop()
    assert key.startswith("shop/20") and uploaded.message == stored(tmp_path / "s")[-1].message
