"""Which users the agent answers, and that slow clients keep nobody waiting."""

import json
import os
import select
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

from stillframe.sampler.agent.http import connections, server
from stillframe.sampler.agent.http.server import Response, Route
from tests.harness import TARGETS, get, interpreter, require_root, tool, unique, wait_until

NOBODY = 65534
CONSOLE = "/threads", "/status", "/chart"
PRIVATE = "/", "/flight", "/dump", "/debug/pprof/profile?seconds=0.01", "/debug/pprof/heap", *CONSOLE
CLIENT = """import http.client, json, sys
for path in sys.argv[3:]:
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    connection.request("GET", path, headers={"Authorization": "Bearer " + sys.argv[2]})
    answer = connection.getresponse()
    print(json.dumps([answer.status, answer.read().decode("latin-1")]))"""


def becoming(user):
    require_root()
    return [tool("setpriv"), f"--reuid={user}", f"--regid={user}", "--clear-groups"]


def ask(user, running, *paths, token=""):
    command = [*becoming(user), interpreter("debian"), "-c", CLIENT, str(running.port), token, *paths]
    return [json.loads(line) for line in subprocess.check_output(command, cwd="/").splitlines()]


def test_without_a_token_another_user_gets_only_health_and_metrics(agent):
    running = agent("--match", unique(), "--listen", 0)
    health, metrics, *others = ask(NOBODY, running, "/healthz", "/metrics", *PRIVATE)
    assert health == [200, "ok\n"] and "stillframe_samples_total" in metrics[1] and len(others) == len(PRIVATE)
    assert all(status == 403 and "you are user 65534. Ask with sudo" in text for status, text in others)
    running.get("/dump")


def test_with_the_token_another_user_is_answered(agent):
    running = agent("--match", unique(), "--listen", 0, env={**os.environ, "STILLFRAME_TOKEN": (token := unique())})
    assert ask(NOBODY, running, "/dump", token=token) == [[200, '{"processes": []}']]


def test_an_agent_that_runs_as_nobody_answers_nobody_and_root(agent):
    reaching_our_files = "--inh-caps=+dac_override", "--ambient-caps=+dac_override"
    running = agent("--match", unique(), "--listen", 0, prefix=[*becoming(NOBODY), *reaching_our_files])
    assert [ask(user, running, "/dump")[0][0] for user in (NOBODY, 0, 4001)] == [200, 200, 403]


def test_in_a_user_namespace_a_user_from_outside_is_not_taken_for_our_own_nobody(agent):
    running = agent("--match", unique(), "--listen", 0, prefix=[tool("unshare"), f"--map-user={NOBODY}"])
    ((status, text),) = ask(4001, running, "/dump")
    assert status == 403 and "every user from outside as 65534" in text and "--token-file" in text


@pytest.mark.parametrize("kernel", ["ours", "without sock_diag", "gVisor"])
def test_a_closed_socket_is_not_taken_for_roots_over_ipv4_or_ipv6(kernel, tmp_path):
    require_root()
    command = [sys.executable, TARGETS / "peer_lookup.py"]
    if kernel == "gVisor":
        command = [tool("runsc"), f"--root={tmp_path}", "--network=none", "--ignore-cgroups", "do", *command]
    elif kernel == "without sock_diag":
        command[1:1] = "-c", "import runpy, socket, sys; socket.AF_NETLINK = 255; runpy.run_path(sys.argv[1])"
    found = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))
    assert found == {"open": [0, NOBODY] * 3, "half closed": [0, NOBODY] * 3, "closed": [None] * 6}


LARGE = bytes(1 << 20)


@pytest.fixture
def port():
    listener = server.listen(("127.0.0.1", 0), has_token=False)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)  # so that the kernel cannot take all of LARGE
    routes = {"/healthz": Route(lambda _: Response(b"ok")), "/large": Route(lambda _: Response(LARGE))}
    server.serve(listener, routes, None)
    return listener.getsockname()[1]


@pytest.fixture
def client(port):
    with ExitStack() as stack:

        def client(sent):
            made = stack.enter_context(socket.socket())
            made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            made.connect(("127.0.0.1", port))
            made.sendall(sent)
            return made

        yield client


def is_dropped(client):
    poll = select.poll()
    poll.register(client, select.POLLRDHUP)
    return bool(poll.poll(0))


@pytest.mark.parametrize(
    ("sent", "count"), [(b"GET / HT", 500), (b"GET /large HTTP/1.1\r\n\r\n" * 3, 90)], ids=["ask", "read"]
)
def test_any_number_of_slow_clients_make_way_without_waiting_for_a_deadline(port, client, monkeypatch, sent, count):
    for name in "SENDING_TIME", "PAUSE_TIME":
        monkeypatch.setattr(connections, name, 3600)
    slow = []
    for at in range(count):
        slow.append(client(sent))
        assert at % 10 or get(port, "/healthz") == b"ok"
    wait_until(lambda: sum(not is_dropped(each) for each in slow) <= 32, "the slowest to be dropped", 20)
    assert get(port, "/large") == LARGE


@pytest.mark.parametrize("deadline", ["SENDING_TIME", "PAUSE_TIME", "READING_TIME"])
def test_a_slow_client_is_dropped_at_its_deadline_whatever_it_drips(port, client, monkeypatch, deadline):
    for name in "SENDING_TIME", "PAUSE_TIME", "READING_TIME":
        monkeypatch.setattr(connections, name, 0.1 if name == deadline else 3600)
    slow = client(b"GET /large HTTP/1.1\r\n" + b"\r\n" * (deadline != "SENDING_TIME"))

    def drips_in_vain():
        with suppress(ConnectionError):
            slow.send(b"x")
        return is_dropped(slow)

    wait_until(drips_in_vain, "it to be dropped", 20)
