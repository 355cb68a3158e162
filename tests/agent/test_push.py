"""Pushing: to moto's S3, and to receivers that decode and check what the other protocols get."""

import base64
import os
import ssl
import time

import boto3
import pytest
import trustme
from moto.server import ThreadedMotoServer
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceResponse

from sampler.sinks.addresses import backend_at, protocol_of
from sampler.sinks.backend import Access
from sampler.sinks.spool import Spool
from sampler.sinks.store import Store
from tests.agent.receivers import Receiver, otlp, pyroscope
from tests.harness import Recorded, made_profile, stillframe, stored, unique, wait_until

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@pytest.fixture
def receive():
    started = []
    yield lambda *arguments: started.append(Receiver(*arguments)) or started[-1]
    for each in started:
        each.is_open.set()
        each.shutdown()
        each.server_close()


@pytest.fixture
def push(tmp_path):
    """Spools these samples for a receiver, and waits until none is left. Gives the counts and the warnings."""

    def push(receiver, samples, ago=0):
        data, warnings = made_profile(samples)._data, []
        data.start_time = time.time_ns() - ago * 10**9
        backend = backend_at(
            *protocol_of(f"{receiver.take.__name__}+http://{receiver.place}"), Access({}, None, ["pid"])
        )
        spool = Spool(Store(tmp_path, 10**6, 1 << 30), backend, 1 << 30, warnings.append)
        spool.add(data, "cpu")
        wait_until(lambda: not spool.waiting())
        return spool.counts, "\n".join(warnings)

    return push


@pytest.fixture
def snapshot(target, tmp_path):
    flags = "snapshot", "--pid", target.pid, "--store", tmp_path / "s", "-d", 0.3
    return lambda *more, **options: stillframe(*flags, *more, **options)


def test_pyroscope_gets_every_sample_within_its_limits(receive, push):
    odd = {"service": "a b{c=d}", "__name__": "x", "user.id": "\udcff" * 512, "9": "y", "empty": "", "pid": "7"}
    samples = [("work", 1, {"service": "shop", "trace_id": f"{n:032x}"}) for n in range(17_000)]
    samples += [(f"{n}{'x' * 4000}", 1, {"service": "long"}) for n in range(1200)]
    samples += [(";".join(["deep"] * 3000), 1, odd | {f"k{n}": "v" for n in range(64)}), ("work", 1, odd)]
    counts, _ = push(receiver := receive(pyroscope), samples)
    assert (
        sorted(name for name, _ in receiver.taken) == ["a_b_c_d_", "long", "long", "shop", "shop"]
        and not counts["failures"]
    )
    taken = [each for _, part in receiver.taken for each in part]
    assert sum(value for _, value in taken) == len(samples) * 10**7
    assert {"service", "x__name__", "user_id", "x9"} in [labels.keys() for labels, _ in taken]


def test_otlp_has_resources_attributes_stacks_and_ids_in_the_link_table(receive, push):
    labels = {
        "service": "shop",
        "pod": "shop-1",
        "tenant": "acme",
        "trace_id": TRACE,
        "span_id": SPAN,
        "thread_id": "7",
    }
    push(receiver := receive(otlp), [("main:3;work\udcff:12", 5, labels)])
    (request,) = receiver.taken
    tables, strings, (group,) = request.dictionary, request.dictionary.string_table, request.resource_profiles
    assert {x.key: x.value.string_value for x in group.resource.attributes} == {
        "service.name": "shop",
        "k8s.pod.name": "shop-1",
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
    ("take", "status", "is_retried"),
    [(otlp, 503, True), (otlp, 500, False), (otlp, 400, False), (pyroscope, 500, True), (pyroscope, 307, False)],
)
def test_each_protocol_is_retried_by_its_own_rules(receive, push, take, status, is_retried):
    (receiver := receive(take)).script = [(status, {"Location": "/elsewhere"}, b"no")]
    counts, warnings = push(receiver, [("work", 1)])
    assert counts == {"sent": is_retried, "failures": 1, "given_up": not is_retried}
    assert len(receiver.requests) == 1 + is_retried and f"status {status} no" in warnings


def test_retry_after_is_honoured_and_a_partial_rejection_is_counted_not_retried(receive, push):
    partly = ExportProfilesServiceResponse(partial_success={"rejected_profiles": 1, "error_message": "too odd"})
    (receiver := receive(otlp)).script = [(429, {"Retry-After": "2"}, b""), (200, {}, partly.SerializeToString())]
    counts, warnings = push(receiver, [("work", 1)])
    (first, _), (second, _) = receiver.requests
    assert second - first >= 2 and counts["given_up"] == 1 and "rejected: too odd" in warnings


def test_an_upload_that_has_grown_too_old_is_given_up_and_logged(receive, push):
    counts, warnings = push(receive(pyroscope), [("work", 1)], ago=7200)
    assert counts["given_up"] == 1 and "gave up pushing" in warnings and "ingestion window" in warnings


def test_a_hung_backend_delays_nothing_and_the_bounded_spool_survives_a_kill(receive, agent, target):
    (receiver := receive(pyroscope)).is_open.clear()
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
    assert all("thread_id" not in labels for _, samples in receiver.taken for labels, _ in samples)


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
