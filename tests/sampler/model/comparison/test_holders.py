"""The noise of a difference between holders follows from the lots, wherever the paths are summed."""

import random

import pytest

from stillframe.sampler.formats.pprof.read import read_pprof
from stillframe.sampler.formats.pprof.write import serialize
from stillframe.sampler.formats.sieve import Sieve
from stillframe.sampler.model.comparison.holders import HolderComparison
from stillframe.sampler.model.comparison.overlay import overlay
from stillframe.sampler.model.data import Block, ProfileData
from stillframe.sampler.model.facts import Facts
from stillframe.sampler.model.holders import LOTS, VALUE_TYPES
from stillframe.sampler.model.merging import merge
from stillframe.sampler.model.reach import Reach, reach_remarks


def sampled(seed, file="/srv/1/app.py"):
    """A twentieth of 20,000 orders, each of which has 1,000 bytes under each of ten attributes."""
    profile, chance = ProfileData(VALUE_TYPES), random.Random(seed)
    lots = [0] * LOTS
    for _ in range(20_000):
        lots[chance.randrange(LOTS)] += 20 * (chance.random() < 1 / 20)
    order = profile.stack_of(
        profile.location(text, file * is_name, 0, 0)
        for text, is_name in [("app", True), ("CACHE", True), ("[values]", False), ("Order", False)]
    )
    profile.add(order, 0, [20_000 + 100 * (seed % 2), 1_000_000])
    for stack in (profile.call(order, f"field{each}", file, 0, 0) for each in range(10)):
        profile.add(stack, 0, [sum(lots), 1000 * sum(lots)])
        profile.blocks += (Block(stack, 0, lot, 1000 * count, 1000 * count) for lot, count in enumerate(lots) if count)
    profile.facts = Facts(reach=Reach(profile.total(), processes=1, is_sampled=True, smallest=8192))
    return profile


def test_independent_samples_of_one_heap_differ_as_much_as_their_noise_says():
    changes = [HolderComparison(sampled(2 * n), sampled(2 * n + 1), [], 1).all_holders[0].total for n in range(30)]
    assert sum(each.growth**2 / each.variance for each in changes) / len(changes) == pytest.approx(1, abs=0.6)


def test_the_pages_noise_is_no_less_than_the_tables_although_it_adds_paths_up():
    before, after = sampled(0), sampled(1)
    on_page = sum(variance for *_, variance in overlay(before, after, 1, [])[1].values())
    assert 1 <= on_page / HolderComparison(before, after, [], 1).overall.total.variance < 1.1


def test_the_same_sample_has_no_noise_after_a_round_trip_and_in_another_directory():
    stored = read_pprof(serialize(sampled(0, "/srv/2/app.py")), Sieve())
    assert stored.facts == sampled(0).facts
    total = HolderComparison(sampled(0), stored, [], 1).overall.total
    assert (total.growth, total.noise) == (0, pytest.approx(8192))


def test_the_reach_of_merged_profiles_adds_up():
    reach = merge([sampled(0), sampled(1)]).facts.reach
    assert reach == Reach(sampled(0).total() + sampled(1).total(), processes=2, is_sampled=True, smallest=8192)


def test_many_unknown_references_widen_the_noise_of_a_large_holder():
    before = sampled(0)
    before.facts = before.facts._replace(reach=before.facts.reach._replace(changed=2000))
    assert HolderComparison(before, sampled(0), [], 1).overall.total.noise == pytest.approx(2000 * 1000)


def test_a_diff_says_when_the_unexplained_memory_has_grown_or_the_number_of_processes():
    reach = Reach(reached=10 << 20, processes=3)
    assert not [*reach_remarks(reach, reach._replace(reached=50 << 20), (12 << 20, 57 << 20))]
    count, growth = reach_remarks(reach, reach._replace(processes=4), (12 << 20, 53 << 20))
    assert "3 processes and after has 4" in count and growth.startswith("Unexplained memory grew by 41.0 MiB")
