"""Each kind of reference is followed, and each kind of object has its true size."""

from fnmatch import fnmatchcase

import pytest

from ci import programs
from stillframe import find_holders
from tests.attach.holders.searching import paths_in, under
from tests.harness import interpreter, require, wait_until_parked


@pytest.mark.parametrize("name", programs.TARGETS)
def test_each_kind_of_reference_leads_to_its_megabyte_by_the_expected_path(start, name):
    target = start(interpreter(name), "holders/kinds.py")
    wait_until_parked(target.pid)
    profile = find_holders(target.pid)
    large = {path: held.amount for path, held in paths_in(profile).items() if held.amount > 1_000_000}
    large = {path: size for path, size in large.items() if path.split()[1] not in target.said["sizes"]}
    for wanted in target.said["paths"]:
        pattern = wanted.replace("[", "[[]").replace(" * ", "* ")
        assert len([path for path in large if fnmatchcase(path, pattern)]) == 1, (wanted, sorted(large))
    assert len(large) == len(target.said["paths"]) and max(large.values()) < 1_001_000
    for variable, size in target.said["sizes"].items():
        assert paths_in(profile)[f"__main__ {variable}"].amount == size, variable
    assert not [path for path in paths_in(profile) if "secret" in path]
    assert (profile.facts.reach.changed, profile.facts.reach.is_sampled) == (0, False)


def test_numpys_buffers_count_once_and_a_parked_greenlet_holds_its_variables(start):
    target = start(require(programs.frameworks(), "the libraries of ci/frameworks.txt"), "holders/libraries.py")
    wait_until_parked(target.pid)
    profile = find_holders(target.pid)
    sizes = {"matrix": 4e6, "views": 0, "window base": 6e6, "columns": 1.2e6, "objects [items] bytes": 2e6}
    for path, size in (sizes | {"parked wait() payload": 3e6}).items():
        assert under(profile, f"__main__ {path}").amount == pytest.approx(size, rel=0.005), path
    assert under(profile, "[greenlets]").amount == pytest.approx(3e6, rel=0.005)
    assert profile.facts.reach.changed == 0
