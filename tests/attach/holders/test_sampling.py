"""A sample gives the truth within its stated error, counts what is shared once, and misses nothing huge."""

import pytest

from stillframe import find_holders
from stillframe.sampler.model.comparison.holders import HolderComparison
from stillframe.sampler.model.holders import DEVIATIONS
from tests import chance
from tests.attach.holders.searching import SAMPLING, paths_in, search, under
from tests.harness import interpreter, matrix, wait_until_parked

# The error is itself estimated, from 64 lots. Student's t then needs this much more room than a normal deviate.
ROOM = 1.12 * chance.DEVIATIONS / DEVIATIONS
SLACK = 1000  # bytes: small numbers and None belong to other paths


@pytest.fixture
def heap(start):
    return lambda case, count, name="3.12": start(interpreter(name), "holders/large.py", case, count)


def assert_within_error(profile, truth):
    held = under(profile, "__main__ HEAP")
    assert profile.facts.reach.is_sampled and 0 < held.error < 0.06 * truth
    assert held.amount == pytest.approx(truth, abs=ROOM * held.error + SLACK)


def test_a_million_references_to_ten_thousand_objects_count_each_once(heap):
    target = heap("direct", 1_000_000)
    held = under(search(target.pid), "__main__ HEAP")
    assert held == (target.said["size"], 10_001, ())


@pytest.mark.parametrize("name", matrix(["3.9", "3.12", "3.14t", "3.15"], sampled=["3.12"]))
def test_objects_that_a_million_sampled_ones_share_are_not_scaled_up(heap, name):
    target = heap("indirect", 1_000_000, name)
    profile = search(target.pid)
    assert_within_error(profile, target.said["size"])
    assert under(profile, "__main__ HEAP [items] Order product").objects == pytest.approx(10_000, rel=0.05)
    assert "shared: " in "".join(profile.comments)


@pytest.mark.parametrize("name", matrix(["3.9", "3.12", "3.14t", "3.15"], sampled=["3.9", "3.14t"]))
def test_an_object_whose_references_all_come_from_one_entry_is_not_taken_to_be_shared(heap, name):
    target = heap("circular", 70_000, name)
    assert_within_error(search(target.pid), target.said["size"])


@pytest.mark.parametrize("case", ["paired", "indexed"])
def test_an_object_that_two_sampled_ones_share_counts_once(heap, case):
    """The estimate of how often such an object is found has an error too, which the profile says is not included."""
    target = heap(case, 60_000)
    profile = search(target.pid)
    assert profile.facts.reach.shared > 0
    assert under(profile, "__main__ HEAP").amount == pytest.approx(target.said["size"], rel=0.1)


def test_sampling_does_not_hand_objects_to_a_longer_path(heap):
    target = heap("contested", 50_000)
    profile = search(target.pid)
    assert under(profile, "__main__ HEAP").amount == target.said["size"]
    assert under(profile, "__main__ INDEX").objects == 4


def test_one_value_of_500_mb_among_small_ones_is_counted_exactly(heap):
    target = heap("outlier", 300_000)
    held = under(search(target.pid), "__main__ HEAP")
    assert (held.amount, held.error) == (pytest.approx(target.said["size"], abs=10 * SLACK), 0)


@pytest.mark.parametrize("case", ["hidden", "sprinkled"])
def test_huge_values_behind_sampled_objects_count_once_whether_the_sample_meets_them_or_not(heap, case):
    target = heap(case, 40_000)
    assert_within_error(search(target.pid), target.said["size"])


def test_a_sample_reads_a_bounded_part_and_a_small_heap_is_then_read_in_full(heap):
    target = heap("varied", 200_000)
    sampled, whole = search(target.pid), find_holders(target.pid)
    assert_within_error(sampled, target.said["size"])
    assert whole.facts.reach.objects_read - sampled.facts.reach.objects_read >= 2 * (200_000 - SAMPLING.sample_size)
    assert under(whole, "__main__ HEAP")[::2] == (target.said["size"], ())


def test_two_samples_of_an_idle_heap_are_equal_and_a_growth_far_below_their_error_stands_out(heap):
    target = heap("varied", 100_000)
    wait_until_parked(target.pid)
    effort = SAMPLING._replace(scouting=0)
    first, second = search(target.pid, effort), search(target.pid, effort)
    assert paths_in(first) == paths_in(second)
    grown = target.ask(1000)["size"]
    comparison = HolderComparison(second._data, search(target.pid, effort)._data, [], 1)
    path, change, _ = comparison.all_holders[0]
    assert [step.text for step in path] == ["__main__", "HEAP"]
    assert change.growth > 0 and not change.is_noise
    assert change.growth == pytest.approx(grown, abs=ROOM * change.noise + 150_000)  # the list's own room grows too
    assert change.noise < under(second, "__main__ HEAP").error / 3
