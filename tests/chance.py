"""Bounds for figures that are sampled. Each follows from its number of samples, and a sound product misses it less
than once in a million runs."""

import math

import pytest

RISK = 1e-6
DEVIATIONS = 5  # the same risk, for a normal distribution
UNEVENNESS = 1.2  # weights differ a little, which widens a share's spread by less than this


def share_near(truth, samples, bias=0.0):
    """`bias` is the systematic error that the docs allow. The last term covers the skew of small shares."""
    spread = math.sqrt(truth * (1 - truth) / samples) * UNEVENNESS
    return pytest.approx(truth, abs=bias + DEVIATIONS * spread + DEVIATIONS**2 / 6 / samples)


def estimate_near(truth, samples):
    """For a total that is estimated from this many Poisson samples, on average."""
    return pytest.approx(truth, rel=DEVIATIONS / math.sqrt(samples) + DEVIATIONS**2 / 6 / samples)


def at_most(rate, trials):
    """How often something may happen that has this rate."""
    mean, count, below = rate * trials, 0, 0.0
    while (below := below + math.exp(count * math.log(mean) - mean - math.lgamma(count + 1))) < 1 - RISK:
        count += 1
    return count
