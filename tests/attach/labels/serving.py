"""Runs the applications of tests/targets/apps/ under load, and checks their labels."""

import itertools
import os
import signal
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from stillframe import Target
from tests.chance import at_most
from tests.harness import TARGETS, free_port, gather, get, thread_states, tool, wait_until

APPS = TARGETS / "apps"
PATHS = ["/items/{}", "/orders/{}", "/api/reports/{}"]


def environment(scratch, tracer="", **more):
    return {
        **os.environ,
        "HOME": str(scratch),
        "SPANS": str(scratch / "spans"),
        "TRACER": tracer,
        "DD_TRACE_AGENT_URL": f"unix://{scratch}/no-agent",
        "DD_INSTRUMENTATION_TELEMETRY_ENABLED": "0",
        "DD_REMOTE_CONFIGURATION_ENABLED": "0",
        **more,
    }


def start_redis(spawn, scratch):
    """Gives the variable that tells an application where it is."""
    port = free_port()
    server = spawn(tool("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "", cwd=scratch)
    assert any("Ready to accept" in line for line in server.stdout)
    return {"BROKER": f"redis://127.0.0.1:{port}"}


def _get_missing(port, path):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status == 404, response.read()
        return response.read()


@contextmanager
def load(port, paths=PATHS, warm_up=20):
    done, numbers, answers = threading.Event(), itertools.count(), []

    def client():
        while not done.is_set():
            number = next(numbers)
            path = paths[number % len(paths)].format(number)
            answers.append((_get_missing if path.startswith("/missing/") else get)(port, path))

    clients = [threading.Thread(target=client) for _ in range(4)]
    for each in clients:
        each.start()
    try:
        wait_until(lambda: len(answers) > warm_up or not all(each.is_alive() for each in clients), "its pools to fill")
        yield
    finally:
        done.set()
        for each in clients:
            each.join()


def sample_each(pid, functions, count, **options):
    return gather(pid, lambda profile: min(map(profile.count, functions)) >= count, **{"rate": 1000, **options})


def assert_engines_agree(pid):
    """On a server that is frozen in a request."""

    def freeze():
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.01)
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: thread_states(pid) == {"T"})
        return any("_spin" in [frame.function for frame in each.frames] for each in Target(pid).dump().threads)

    wait_until(freeze)
    fast, slow = (
        [each._replace(age=None, waited=None) for each in Target(pid).dump(engine=name).threads]
        for name in ("c", "python")
    )
    os.kill(pid, signal.SIGCONT)
    assert fast == slow


def assert_labelled(profile, endpoints):
    for function, endpoint in endpoints.items():
        counts = Counter()
        for sample in profile.within(function):
            counts[sample.labels.get("endpoint")] += sample.count
        assert counts[endpoint] and counts.keys() <= {endpoint, None}, (function, counts)
        assert endpoint is None or counts[None] <= at_most(0.0001, profile.count(function)), (function, counts)
    assert "warning:" not in profile.stderr, profile.stderr


def assert_traced(profile, scratch, has_names=True, has_lazy_ids=False):
    """The ids and the name on each sample are those of the span that the tracer's own exporter recorded for it."""
    rows = (line.split(" ", 2) for line in (scratch / "spans").read_text().splitlines())
    exported = {(trace_id, span_id): name for trace_id, span_id, name in rows}
    for sample in profile.within("_spin"):
        name = f"in {sample.functions[sample.functions.index('_spin') + 1]}"
        if has_lazy_ids and "span_id" not in sample.labels:  # Sentry makes one only when it is first asked for
            assert sample.labels["trace_id"] in {trace_id for (trace_id, _), each in exported.items() if each == name}
        else:
            assert exported[sample.labels["trace_id"], sample.labels["span_id"]] == name
        assert sample.labels.get("span_name") == (name if has_names else None)
