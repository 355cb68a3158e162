"""A command pays start-up time and memory only for the libraries that it uses."""

import os
import re

from tests.harness import made_profile, stillframe, unique

LIBRARIES = {"configargparse", "prometheus_client", "urllib3", "waitress"}


def listing_imports():
    return {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}


def imported(stderr):
    modules = set(re.findall(r"^import time:.*\| +(\w+)", stderr, re.M))
    assert "stillframe" in modules
    return modules & LIBRARIES


def test_only_unattended_commands_import_the_libraries_for_plumbing(target, tmp_path):
    sampling = "--pid", target.pid, "-d", 0.05
    for *words, status in (
        ("--version", 0),
        ("dump", "--pid", target.pid, 0),
        ("record", *sampling, "-o", "agent.pb.gz", 0),
        ("top", *sampling, 0),
        ("report", "agent.pb.gz", 0),
        ("diff", "agent.pb.gz", "snapshot", 1),
        ("heap", "--pid", target.pid, 0),
        ("events", "-e", "app:jobs", "--pid", target.pid, 1),
        ("doctor", "--pid", 2**22 + 1, 1),
    ):
        assert not imported(stillframe(*words, status=status, env=listing_imports(), cwd=tmp_path).stderr), words
    said = stillframe("snapshot", *sampling, "--store", tmp_path, env=listing_imports()).stderr
    assert imported(said) == {"configargparse"}


def test_commands_that_only_read_files_do_not_import_the_code_that_samples(tmp_path):
    made_profile([("main", 1)]).write(tmp_path / "p.pb.gz")
    for words in ("report", "p.pb.gz"), ("diff", "p.pb.gz", "p.pb.gz"):
        said = stillframe(*words, env=listing_imports(), cwd=tmp_path).stderr
        assert "stillframe.sampler.formats" in said and not re.search(r"attach\.(helper|process)", said)


def test_the_agent_imports_prometheus_client_only_once_it_is_scraped(agent):
    running = agent("--match", unique(), "--listen", 0, env=listing_imports())
    running.get("/healthz")
    assert imported(running.log) == {"configargparse", "waitress"}
    running.get("/metrics")
    assert imported(running.log) == {"configargparse", "waitress", "prometheus_client"}
