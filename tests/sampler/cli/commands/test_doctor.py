"""What `doctor --pid` says of labels."""

import shlex

from ci import programs
from ci.libraries import Release
from tests.attach.labels.serving import APPS, environment, load
from tests.harness import free_port, gather, get, interpreter, require, stillframe, wait_until


def suggested(said):
    """Each key's best path."""
    flags = (shlex.split(line)[1] for line in said.splitlines() if line.lstrip().startswith("--label '"))
    return dict(reversed([flag.split("=", 1) for flag in flags]))


def test_the_paths_that_it_suggests_give_an_unknown_runners_jobs_and_tenants(start, python):
    target = start(python, "job_runner.py", "busy")
    said = stillframe("doctor", "--pid", target.pid, "-d", 1, "--label", "absent=run():job.title").stdout
    assert not any(value in said for value in ("acme", "globex", "secret", "password", "mail", "resize"))
    assert "--label absent: none" in said
    paths = suggested(said)
    assert paths["endpoint"] == "job_runner.py:run():job.name"
    assert "--label 'tenant=module __main__:current.tenant.slug'" in said
    samples = gather(target.pid, 50, rate=1000, labels=paths).within("resize")
    assert {(each.labels["endpoint"], each.labels["tenant"]) for each in samples} == {("resize", "globex")}


def test_it_finds_a_thread_local_in_a_module(spawn):
    program = """
import threading
request = threading.local(); request.tenant = "acme"; request.users = {"tenant_acme": "x"}
print("{}", flush=True)
while True: pass"""
    target = spawn(interpreter("3.13"), "-c", program)
    target.hear()
    said = stillframe("doctor", "--pid", target.pid, "-d", 0.3).stdout
    assert suggested(said) == {"tenant": "module __main__:request.tenant"} and "acme" not in said


def test_it_shows_no_key_that_may_be_data_and_suggests_no_secret(spawn):
    program = """
import contextvars, types
contextvars.ContextVar("sessions").set({"sk_live_51Habc": 1, "acme": 2, "user_id": 3})
contextvars.ContextVar("login").set(types.SimpleNamespace(password="x", api_key="y", plan="free"))
contextvars.ContextVar("token").set("z")
print("{}", flush=True)
while True: pass"""
    target = spawn(interpreter("3.12"), "-c", program)
    target.hear()
    said = stillframe("doctor", "--pid", target.pid, "-d", 0.3).stdout
    paths = {line.partition("=")[2] for line in said.splitlines() if line.lstrip().startswith("--label")}
    assert paths == {"sessions.user_id", "login.plan"} and "sk_live" not in said and "acme" not in said


def test_it_says_of_a_servers_workers_which_labels_came_and_why_others_did_not(spawn, tmp_path):
    port, python = free_port(), require(programs.frameworks(), "Flask")
    command = "-m", "gunicorn", "-b", f"127.0.0.1:{port}", "--log-level", "error", "flask_app:app"
    master = spawn(python, "-B", *command, cwd=APPS, env=environment(tmp_path))
    wait_until(lambda: get(port, "/items/1"))
    said = stillframe("doctor", "--pid", master.pid, "-d", 0.3).stdout
    assert "Flask: none (version 3.1." in said and "no endpoint: no sample was inside a request" in said
    with load(port, warm_up=3):
        said = stillframe("doctor", "--pid", master.pid, "-d", 1).stdout
    assert "Flask: endpoint (version 3.1." in said and "/items" not in said
    assert "In all, endpoint had " in said


def test_it_names_the_version_whose_objects_do_not_fit(spawn, tmp_path):
    python = require(Release("ddtrace", "4.8", "3.11").interpreter(), "ddtrace 4.8")
    program = spawn(python, "-B", "traced.py", cwd=APPS, env=environment(tmp_path, "ddtrace"))
    program.hear()
    said = stillframe("doctor", "--pid", program.pid, "-d", 0.5).stdout
    assert "ddtrace: none (version 4.8." in said and "do not fit the paths" in said and "Use ddtrace 4.16" in said
