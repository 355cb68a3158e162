"""What the agent serves, and to whom."""

import base64
import json
import os
import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from stillframe.sampler.agent.http.routes import MAX_RECORDINGS
from tests.harness import Recorded, functions, go_pprof, stillframe, stored, unique, wait_until


def test_go_pprof_fetches_a_profile_and_overlapping_requests_share_samples(agent, target, tmp_path):
    running = agent("--pid", target.pid, "--listen", "localhost:0", "--mode", "wall")
    url = f"http://127.0.0.1:{running.port}/debug/pprof/profile?seconds=1"
    with ThreadPoolExecutor(5) as pool:
        top = pool.submit(go_pprof, "-top", url, env={**os.environ, "PPROF_TMPDIR": str(tmp_path)})
        profiles = [Recorded(each) for each in pool.map(running.get, ["/debug/pprof/profile?seconds=2"] * 4)]
    assert "spin" in top.result()
    assert all(each.message.duration_nanos >= 2e9 and each.count("spin") for each in profiles)
    assert max(each.message.time_nanos for each in profiles) < min(
        each.message.time_nanos + each.message.duration_nanos for each in profiles
    )


def test_it_serves_dumps_without_locals_the_flight_pages_and_metrics(agent, target):
    running = agent("--pid", target.pid, "--listen", ":0", "--period", 0.2, "--flight", 0.5)
    wait_until(lambda: len(stored(running.store)) > 5)
    (process,) = json.loads(dumped := running.get("/dump"))["processes"]
    running.get("/dump?locals=1", 400)
    assert functions(process["threads"][0])[0] == "spin" and b"locals" not in dumped
    assert b"labels: tenant=acme" in running.get(f"/dump?format=text&pid={target.pid}")
    assert Recorded(running.get("/flight?seconds=300ms")).message.duration_nanos == pytest.approx(3e8, rel=0.5)
    assert b'"timeline":' in running.get("/") and b'"spin"' in running.get("/?since=0.4")
    assert Recorded(running.get("/?since=1h&format=pprof")).message.duration_nanos > 1e9
    running.get("/?since=3h&until=2h", 404)
    assert running.metric("samples_total") > 0 < running.metric("held_seconds_total")
    assert running.metric("push_failures_total") == 0 <= running.metric("dropped_samples_total")


def test_requests_are_bounded_in_length_and_number(agent, target):
    running = agent("--pid", target.pid, "--listen", 0)
    for query in "seconds=301", "seconds=nan", "seconds=-1", "format=x":
        running.get(f"/debug/pprof/profile?{query}", 400)
    running.get(f"/debug/pprof/profile?pid={os.getpid()}", 404)
    running.get("/flight?seconds=61", 400)
    running.get("/dump", 403, Host="shop.example")
    clients = [socket.create_connection(("127.0.0.1", running.port)) for _ in range(MAX_RECORDINGS + 1)]
    for client in clients:
        client.sendall(b"GET /debug/pprof/profile?seconds=200 HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert b" 429 " in select.select(clients, [], [], 30)[0][0].recv(100)
    running.get("/healthz")
    for client in clients:
        client.close()
    wait_until(lambda: running.request("/debug/pprof/profile?seconds=0.01").status == 200, "abandoned requests to end")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(running.get, "/debug/pprof/profile?seconds=200")
        time.sleep(0.5)
        running.stop()
        assert Recorded(waiting.result()).count("spin")


def test_any_other_address_needs_a_token(agent, target, tmp_path):
    flags = "--pid", target.pid, "--listen", "0.0.0.0:0"
    assert "needs a token" in stillframe("agent", *flags, "--store", tmp_path, status=1).stderr
    (tmp_path / "token").write_text(f"{(token := unique())}\r\n", "utf-8-sig")
    from_file = agent(*flags, "--token-file", tmp_path / "token")
    for running in from_file, agent("--match", unique(), "--listen", 0, env={**os.environ, "STILLFRAME_TOKEN": token}):
        for path in "/", "/metrics", "/dump", "/flight", "/debug/pprof/profile", "/nothing":
            running.get(path, 401)
        for wrong in f"Bearer {token}x", "Bearer", "Basic é", token:
            running.get("/dump", 401, Authorization=wrong)
        running.get("/dump", Authorization=f"bearer {token}")
        running.get("/dump", Authorization="Basic " + base64.b64encode(f"any:{token}".encode()).decode())
        running.get("/healthz")
        assert token not in running.log
