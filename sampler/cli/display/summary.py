"""The closing summary of a recording."""

from collections.abc import Iterator

from stillframe.sampler.cli.display.findings import lines_of
from stillframe.sampler.cli.display.hints import next_steps
from stillframe.sampler.cli.display.hottest import GROUPS, hottest
from stillframe.sampler.cli.display.tables import group_name
from stillframe.sampler.cli.display.waits import AWAIT_IS_MISSING, SIDE_BY_SIDE, all_idle, described, idle_lines
from stillframe.sampler.model.comments import details_of, shortfall_of
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.findings import Findings
from stillframe.sampler.model.idle import without_idle
from stillframe.sampler.model.splits import Splits, lacks_awaits
from stillframe.sampler.model.units import amount

_FEW_TICKS = 10
_IDLE = 0.005  # of a core
_PARTS, _LEAST_SHARE = 4, 0.02
_LINE = 120
_BY = ["endpoint"]


def opening(profile: ProfileData, headline: str) -> list[str]:
    """Returns a summary's first lines. What the profile is missing comes before the headline, so that it is seen."""
    findings = Findings(without_idle(profile))
    idle = idle_lines(profile.total(), findings.total, profile.value_types[profile.main].unit)
    details = *details_of(profile.facts), *idle, *lines_of(findings, profile)
    return [*shortfall_of(profile.facts), headline, *(f"  {line}" for line in details)]


def summarize(profile: ProfileData) -> str:
    total, is_cpu = profile.total(), profile.value_types[profile.main].name == "cpu"
    headline = f"Recorded {profile.duration / 1e9:.1f} s: {total / 1e9:.2f} s of {'CPU' if is_cpu else 'wall'} time"
    if profile.has_extra_cpu:
        headline += f", {sum(values[2] for values in profile.totals.values()) / 1e9:.2f} s of CPU time"
    lines = opening(profile, headline)
    if not any(values[0] for values in profile.totals.values()):
        # The total can be above zero with no samples, as a CPU profile takes it from the kernel's count.
        if profile.duration < _FEW_TICKS * profile.period:
            return "\n".join([*lines, "Nothing was sampled. The recording was too short: raise --duration or --rate."])
        if is_cpu and total <= _IDLE * profile.duration:
            lines = lines[lines.index(headline) :]
            return "\n".join([*lines, "Nothing was sampled. The target was idle: --mode wall shows where it waits."])
        if not total:
            return "\n".join([*lines, "Nothing was sampled."])
    if not profile.has_extra_cpu:
        return "\n".join([*lines, *_ending(profile)])
    rest = without_idle(profile)
    if rest is not profile and not any(values[0] for values in rest.totals.values()):
        return "\n".join([*lines, "", all_idle(profile), ""])
    lines += [f"  {AWAIT_IS_MISSING}"] * lacks_awaits(profile)
    return "\n".join([*lines, *_splits(rest), *_ending(rest)])


def _ending(profile: ProfileData) -> list[str]:
    steps = [*next_steps(profile)]
    return [*hottest(profile), "", *steps, *[""] * bool(steps)]


def _splits(profile: ProfileData) -> Iterator[str]:
    """A sentence for each endpoint. The time outside endpoints comes last, however much it is."""
    splits = Splits(_BY)
    splits.add(profile)
    rows = [(f"{group_name(_BY, value)}:", split) for value, split in splits.slowest(GROUPS)]
    yield f"\nWhere the time went{' per endpoint' * bool(rows)} ({SIDE_BY_SIDE}):"
    if outside := splits.by_value.get((None,)):
        rows.append((f"{group_name(_BY, (None,))}:" * bool(rows), outside))
    for heading, split in rows:
        line = f"{amount(split.total, 'nanoseconds'):>9} {' ' * bool(heading)}{heading}"
        for at, (_, words) in enumerate(described(split, _PARTS, _LEAST_SHARE)):
            line += "," * bool(at)
            if len(line) + len(words := words.lstrip()) + 1 >= _LINE:
                yield line
                line = " " * 12
            line += f" {words}"
        yield line
