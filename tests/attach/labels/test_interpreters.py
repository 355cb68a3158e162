"""The three interpreters of the path language agree on the table of cases in tests/targets/label_cases.py."""

import os

import pytest

from ci import programs
from stillframe import Target
from tests.harness import ROOT, interpreter, matrix, wait_until_parked

CAN_IMPORT_STILLFRAME = [name for name in programs.SERIES if name not in ("3.9", "3.10")]


@pytest.fixture
def cases(start):
    return lambda python: start(python, "label_cases.py", env={**os.environ, "PYTHONPATH": str(ROOT)})


def test_a_dump_gives_the_expected_labels_in_every_case(cases, python, engine):
    target = cases(python)
    wait_until_parked(target.pid)
    dump = Target(target.pid).dump(labels=[("found", path) for path in target.said["paths"]], engine=engine)
    found = {each.name: {key: x for key, x in each.labels.items() if key != "task_name"} for each in dump.threads}
    assert {name: found[name] for name in target.said["expected"]} == target.said["expected"]


@pytest.mark.parametrize("name", matrix(CAN_IMPORT_STILLFRAME, sampled=("3.11", "3.12", "3.13", "3.15")))
def test_an_applications_event_gets_the_expected_labels_and_runs_none_of_its_code(cases, name):
    said = cases(interpreter(name)).said
    assert said["ran"] == []
    assert said["inside"] == said["expected"]
