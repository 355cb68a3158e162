"""What suspended tasks await."""

import os
import time

import pytest
import trustme

from ci import programs
from stillframe import Target
from tests.harness import gather, require, wait_until

ANY_NAME = "..."


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    authority, folder = trustme.CA(), tmp_path_factory.mktemp("tls")
    authority.cert_pem.write_to_path(folder / "authority.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    return folder / "authority.pem", folder / "server.pem"


def assert_each_task_says_what_it_awaits(target):
    expected = {name: tuple(words) for name, words in target.said.items()}

    def awaited(tasks):
        """A lock's name is the readers' business."""
        return {name: (what, ANY_NAME if expected[name][1] == ANY_NAME else on) for name, what, on in tasks}

    def dumped():
        tasks = Target(target.pid).dump(features=["auto_labels", "tasks"]).tasks
        return awaited((each.name, each.waits_for, each.waits_on) for each in tasks if each.name in expected)

    deadline = time.monotonic() + 60  # the tasks have yet to reach their waits
    wait_until(lambda: dumped() == expected or time.monotonic() > deadline)
    assert dumped() == expected

    def sampled(profile):
        labels = (each.labels for each in profile.samples if each.labels.get("task_name") in expected)
        return {(each["task_name"], each.get("waits_for"), each.get("waits_on")) for each in labels}

    options = {"mode": "wall", "features": ["auto_labels", "tasks"]}
    found = sampled(gather(target.pid, lambda profile: len(sampled(profile)) >= len(expected), **options))
    assert len(found) == len(expected) and awaited(found) == expected


def test_a_task_says_which_of_asyncios_waits_it_is_in(start, python, certificate):
    assert_each_task_says_what_it_awaits(start(python, "awaiting.py", *certificate))


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_so_does_one_in_anyio_or_asgiref_and_under_uvloop_no_peer_is_guessed(start, certificate, loop):
    python = require(programs.frameworks(), "AnyIO, asgiref and uvloop")
    assert_each_task_says_what_it_awaits(
        start(python, "awaiting.py", *certificate, env={**os.environ, "LIBRARIES": loop})
    )
