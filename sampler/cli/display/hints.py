"""The next step that a summary or a report ends with, when there is an obvious one."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from stillframe.sampler.model.analysis import Function, Group
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.frames import Category, is_foreign

_MOSTLY = 0.5
_MUCH_IN_C = 0.4  # the estimate is a low one
_FEW_SAMPLES = 10


def next_steps(profile: ProfileData) -> Iterator[str]:
    """`profile` has no idle time."""
    busy = profile.total() / (profile.duration or 1)
    if profile.value_types[profile.main].name == "cpu" and profile.duration and busy < _MOSTLY:
        yield f"Next: the program was on a CPU for only {busy:.0%} of the time. --mode wall shows what it waited for."
    samples, in_c = sum(values[0] for values in profile.totals.values()), profile.facts.samples_in_c
    if not profile.has_native and in_c >= max(_MUCH_IN_C * samples, _FEW_SAMPLES):
        yield "Next: much of the time seems to be in C code, under the lines above. --native shows its functions."


def folding_step(groups: Collection[Group]) -> Iterator[str]:
    """The application's costly line can be far down a table in which libraries have most of the self time."""
    own: defaultdict[Function, float] = defaultdict(float)
    for function, times in (item for group in groups for item in group.functions.items()):
        own[function] += times.own
    in_libraries = sum(time for function, time in own.items() if is_foreign(function.category, function.file))
    has_own = any(function.category == Category.APPLICATION for function in own)
    if has_own and in_libraries > _MOSTLY * sum(group.total for group in groups):
        yield "\nNext: most of this is in libraries. `report --app` counts it as the application's calls to them."
