"""Automatic labels, on real servers under concurrent load."""

import json
import os
import shlex
import socket
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection

import psutil
import pytest

from ci import programs
from stillframe import Target
from tests.attach.labels.serving import (
    APPS,
    assert_engines_agree,
    assert_labelled,
    assert_traced,
    environment,
    load,
    sample_each,
    start_redis,
)
from tests.collecting import without_collection
from tests.harness import (
    ROOT,
    STILLFRAME,
    TARGETS,
    dump,
    everyday,
    free_port,
    functions,
    gather,
    get,
    interpreter,
    record,
    require,
    stillframe,
    wait_until,
)

ANGLED = {"burn_item": "/items/<int:id>", "burn_order": "/orders/<id>", "burn_report": "/api/reports/<id>"}
BRACED = {"burn_item": "/items/{id}", "burn_order": "/orders/{id}", "burn_report": "/api/reports/{id}"}
HASTY = {**BRACED, "burn_child": "/orders/{id}"}
HANDED_ON = {"burn_child": "/orders/{id}", "burn_thread": "/orders/{id}", "burn_stream": "/api/reports/{id}"}


@pytest.fixture
def run(spawn, tmp_path):
    def run(*arguments, prefix=(), **more):
        variables = environment(tmp_path, **more)
        python = require(programs.frameworks(), "the libraries of ci/frameworks.txt")
        return spawn(*prefix, python, "-B", *arguments, cwd=APPS, env=variables, stdout=subprocess.DEVNULL)

    return run


@pytest.fixture
def serve(run):
    """Starts a server, and gives its port and the process that answers."""

    def serve(server, variant, application, **options):
        port = free_port()
        if server == "gunicorn":
            words = ["-k", variant, "--threads", 4 if variant == "gthread" else 1, "-b", f"127.0.0.1:{port}"]
        else:
            words = ["--loop", variant, "--port", port]
        if variant == "uvloop":  # so that both kinds of AnyIO are covered without starting more servers
            paths = require(programs.newer_anyio(), "the newer AnyIO"), options.get("PYTHONPATH")
            options["PYTHONPATH"] = ":".join(map(str, filter(None, paths)))
        process = run("-m", server, *words, "--log-level", "warning", application, **options)
        wait_until(lambda: process.poll() or get(port, "/items/1"), "the server")
        return port, (process.descendants() if server == "gunicorn" else [process])[0].pid

    return serve


def activities(pid):
    found = Target(pid).dump(features=["labels", "auto_labels", "tasks"])
    return found.threads + found.tasks


def assert_becomes_idle(pid):
    def others():
        return [each for each in activities(pid) if each.waits_for != "work" or each.labels]

    deadline = time.monotonic() + 60
    while (left := others()) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert left == []


def assert_idle_only_between_requests(port, pid):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/items/1")
        connection.getresponse().read()
        assert_becomes_idle(pid)  # most servers keep the connection open meanwhile

    def waiting():
        found = [each for each in activities(pid) if each.labels.get("endpoint") == "/looks-idle"]
        return [each for each in found if each.frames[0].function.rpartition(".")[2] in ("select", "wait", "acquire")]

    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"GET /looks-idle HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert "work" not in {each.waits_for for each in wait_until(waiting, "the request to wait, with its label")}


SERVERS = [
    *(
        ("gunicorn", worker, app, ANGLED)
        for worker in ("sync", "gthread", "gevent")
        for app in ("flask_app:app", "django_app:wsgi")
    ),
    ("uvicorn", "asyncio", "django_app:asgi", ANGLED),
    ("uvicorn", "asyncio", "starlette_app:app", BRACED),
    ("uvicorn", "uvloop", "fastapi_app:app", {**BRACED, **HANDED_ON}),
]


@pytest.mark.parametrize(("server", "variant", "application", "endpoints"), SERVERS)
def test_each_endpoints_function_carries_its_route_and_no_other(serve, server, variant, application, endpoints, scale):
    port, pid = serve(server, variant, application)
    with load(port):
        profile = sample_each(pid, endpoints, scale(40, 500))
        assert_engines_agree(pid)
    assert_labelled(profile, endpoints)
    if server == "gunicorn":
        assert_becomes_idle(psutil.Process(pid).ppid())
    assert_idle_only_between_requests(port, pid)


@pytest.mark.parametrize(
    ("server", "variant", "application", "tracer"),
    [
        ("gunicorn", "gthread", "flask_app:app", "otel"),
        ("uvicorn", "asyncio", "fastapi_app:app", "otel"),
        ("gunicorn", "gthread", "flask_app:app", "sentry"),
        ("gunicorn", "gthread", "flask_app:app", "ddtrace"),
        ("uvicorn", "asyncio", "starlette_app:app", "ddtrace"),
    ],
)
def test_trace_ids_are_those_that_the_applications_exporter_recorded(
    serve, tmp_path, server, variant, application, tracer
):
    port, pid = serve(server, variant, application, tracer=tracer)
    with load(port):
        profile = gather(pid, lambda each: len(each.time_by("trace_id", "_spin")) > 30, rate=1000)
        plain = gather(pid, 10, features=["labels"])
        assert_engines_agree(pid)
    assert_labelled(profile, ANGLED if "flask" in application else BRACED)
    assert_traced(profile, tmp_path, has_names=tracer != "ddtrace", has_lazy_ids=tracer == "sentry")
    assert {key for each in plain.samples for key in without_collection(each).labels} == {"thread_id", "thread_name"}


def test_a_celery_workers_samples_carry_the_tasks_name(run, spawn, tmp_path):
    broker = start_redis(spawn, tmp_path)
    worker = run("-m", "celery", "-A", "celery_app", "worker", "-c", 2, "--without-mingle", C_FORCE_ROOT="1", **broker)
    wait_until(lambda: len(worker.descendants()) == 2, "the pool")
    for each in worker, *worker.descendants():
        assert_becomes_idle(each.pid)
    assert run("celery_app.py", 600, **broker).wait() == 0
    profile = sample_each(worker.pid, ["burn_item", "burn_order"], 40)
    assert_labelled(profile, {"burn_item": "shop.item", "burn_order": "shop.order"})


@pytest.mark.parametrize(
    ("server", "variant", "application", "kind"),
    [
        ("gunicorn", "gthread", "flask_app:app", "threads"),
        ("gunicorn", "gevent", "flask_app:app", "tasks"),
        ("uvicorn", "uvloop", "fastapi_app:app", "tasks"),
    ],
)
def test_dump_says_which_requests_are_stuck_where_and_for_how_long(serve, server, variant, application, kind):
    port, pid = serve(server, variant, application, tracer="otel")
    connections = [socket.create_connection(("127.0.0.1", port)) for _ in range(2)]
    for each in connections:
        each.sendall(b"GET /stuck HTTP/1.1\r\nHost: localhost\r\n\r\n")

    def waiting():
        found = [each for each in dump(pid, "--tasks")[kind] if each["labels"].get("span_name") == "waiting"]
        return len(found) == 2 and found

    requests = wait_until(waiting)
    assert len({each["labels"]["trace_id"] for each in requests}) == 2
    for each in requests:
        assert each["labels"]["endpoint"] == "/stuck" and "stuck" in functions(each) and 0.5 <= each["age"] < 300
    stuck = [each for each in activities(pid) if each.labels.get("span_name") == "waiting"]
    assert [each.waits_for for each in stuck] == ["sleep"] * 2
    text = stillframe("dump", "--pid", pid, "--tasks").stdout
    assert f"2 {kind} with the same stack" in text and text.count("    stuck (") == 1 and "in flight for" in text
    profile = sample_each(pid, ["stuck"], 30, features=["auto_labels", "tasks"])
    assert profile.time_by("endpoint", "stuck").keys() == {"/stuck"}
    assert "OpenTelemetry: trace_id, span_id, span_name" in stillframe("doctor", "--pid", pid).stdout
    for each in connections:
        each.close()


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_work_in_a_pool_has_its_endpoint_while_its_sender_still_runs(serve, loop):
    port, pid = serve("uvicorn", loop, "hasty_app:app")
    with load(port):
        profile = sample_each(pid, [*HASTY, "burn_thread"], 40)
        assert_engines_agree(pid)
    assert_labelled(profile, HASTY)
    assert profile.time_by("endpoint", "burn_thread").keys() - {BRACED["burn_report"]} == {None}


def test_explicit_labels_win_over_automatic_ones(serve):
    port, pid = serve("gunicorn", "sync", "flask_app:app")
    with load(port):
        profile = sample_each(pid, ANGLED, 5, labels={"endpoint": "flask.request_ctx.request.url_rule.endpoint"})
    assert profile.time_by("endpoint", "_spin").keys() == {"item", "order", "reports.report"}


def test_a_library_that_we_do_not_understand_gives_one_warning_and_no_label(start):
    profile = record("--pid", start(interpreter("3.12"), "impostor.py").pid, cpu=0.3)
    assert {key for each in profile.samples for key in without_collection(each).labels} == {"thread_id", "thread_name"}
    assert profile.stderr.count("warning:") == 2
    assert "this version of Flask" in profile.stderr and "this version of OpenTelemetry" in profile.stderr


def test_doctor_lists_variables_with_a_label_to_paste_and_no_values(start):
    target = start(interpreter("3.12"), "impostor.py")
    said = stillframe("doctor", "--pid", target.pid).stdout
    assert "structlog_user (str)" in said and "request (types.SimpleNamespace)" in said and "secret" not in said
    assert "/wrong" not in said and "/raw" not in said
    flags = [word for line in said.splitlines() if line.lstrip().startswith("--label") for word in shlex.split(line)]
    labels = dump(target.pid, *flags)["threads"][0]["labels"]
    assert labels == {"endpoint": "/wrong", "user": "secret", "tenant": "secret"}


@pytest.mark.parametrize(
    ("server", "variant", "application", "endpoints"),
    [
        SERVERS[1],
        *(everyday(*each, when=each == SERVERS[-1]) for each in SERVERS[-3:]),
        ("uvicorn", "uvloop", "hasty_app:app", HASTY),
    ],
)
def test_the_heap_and_an_applications_events_have_the_same_endpoints(
    serve, tmp_path, server, variant, application, endpoints
):
    launcher = [*STILLFRAME, "heap", "--interval", "8k", "--depth", 4, "-o", tmp_path / "h.pb.gz", "--"]
    port, pid = serve(server, variant, application, prefix=launcher, RECORD_EVENTS="1", PYTHONPATH=str(ROOT))
    time.sleep(1)  # the launcher tells the probe of imports twice a second
    began = time.monotonic()
    with load(port):
        events = record("--pid", pid, "--subprocesses", "-e", "app:work", command="events")
        listed = json.loads(stillframe("heap", "--pid", pid, "--subprocesses", "--json").stdout)["samples"]
    recent = [each for each in listed if each["size"] == 100_033 and each["age"] < time.monotonic() - began]
    for function, endpoint in endpoints.items():
        assert {each.labels.get("endpoint") for each in events.within(function)} == {endpoint}
        blocks = [each for each in recent if each["frames"][1]["function"] == function]
        assert {each["labels"].get("endpoint") for each in blocks} == {endpoint}


def test_an_event_in_a_pool_has_its_endpoint_at_whatever_moment_its_sender_suspends():
    command = [require(programs.frameworks(), "Starlette"), "-B", TARGETS / "apps/switching.py"]
    counts = json.loads(subprocess.check_output(command, env={**os.environ, "PYTHONPATH": str(ROOT)}))
    assert counts.keys() == {"/thread", "/child", "/executor"} and min(counts.values()) > 50


def test_numpys_buffers_are_in_the_heap():
    command = require(programs.frameworks(), "NumPy"), "-c", "import numpy; kept = numpy.ones(10**7); numpy.ones(10**7)"
    assert record("--", *command, command="heap").sum("inuse_space", "ones") == pytest.approx(8e7, rel=0.02)
