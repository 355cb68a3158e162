"""The closing summary of a recording."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from stillframe.sampler.cli.display.findings import lines_of
from stillframe.sampler.cli.display.tables import short_name_of
from stillframe.sampler.cli.display.waits import AWAIT_IS_MISSING, SIDE_BY_SIDE, all_idle, described, idle_lines
from stillframe.sampler.model.analysis import Function
from stillframe.sampler.model.comments import details_of, shortfall_of
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.findings import Findings
from stillframe.sampler.model.idle import WAITS_FOR, without_idle
from stillframe.sampler.model.splits import Splits, lacks_awaits
from stillframe.sampler.model.text import shortened
from stillframe.sampler.model.units import amount

_GROUPS = 8
_FUNCTIONS = 10
_FUNCTIONS_PER_GROUP = 3
_LABELS = 3
_FEW_TICKS = 10
_IDLE = 0.005  # of a core
_WIDTH = 48
_LEAST_COLUMN = 40
_PARTS, _LEAST_SHARE = 4, 0.02
_LINE = 120
_IN_SPLITS = "endpoint", "waits_on", "held_by", "held_in"
_UNSHOWN_LABELS = (*_IN_SPLITS, "thread_id", "thread_name", "task_name", "awaited_by", "trace_id", "span_id")
_UNSHOWN_IF_NATIVE = (*_UNSHOWN_LABELS, "gc_generation")  # each of the collector's functions would repeat its values

_Function = tuple[int, int, bool]  # the indexes of its name and its file in the profile's strings, and if it is native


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
        return "\n".join([*lines, *_hottest(profile), ""])
    rest = without_idle(profile)
    if rest is not profile and not any(values[0] for values in rest.totals.values()):
        return "\n".join([*lines, "", all_idle(profile), ""])
    lines += [f"  {AWAIT_IS_MISSING}"] * lacks_awaits(profile)
    return "\n".join([*lines, *_splits(rest), *_hottest(rest), ""])


def _splits(profile: ProfileData) -> Iterator[str]:
    """A sentence for each endpoint. The time outside endpoints comes last, however much it is."""
    splits = Splits("endpoint")
    splits.add(profile)
    rows = [(f"{_heading(value)}:", split) for value, split in splits.slowest(_GROUPS)]
    yield f"\nWhere the time went{' per endpoint' * bool(rows)} ({SIDE_BY_SIDE}):"
    if outside := splits.by_value.get(None):
        rows.append((f"{_heading(None)}:" * bool(rows), outside))
    for heading, split in rows:
        line = f"{amount(split.total, 'nanoseconds'):>9} {' ' * bool(heading)}{heading}"
        for at, (_, words) in enumerate(described(split, _PARTS, _LEAST_SHARE)):
            line += "," * bool(at)
            if len(line) + len(words := words.lstrip()) + 1 >= _LINE:
                yield line
                line = " " * 12
            line += f" {words}"
        yield line


def _heading(endpoint: str | None) -> str:
    return "(no endpoint)" if endpoint is None else f"endpoint={_short(endpoint)}"


def _hottest(profile: ProfileData) -> list[str]:
    total = profile.total() or 1
    # Self time, by endpoint, function and label set.
    times: defaultdict[str | None, defaultdict[_Function, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
    callers: defaultdict[tuple[str | None, _Function], Counter[int]] = defaultdict(Counter)  # of native functions
    for (stack, label_set), values in profile.totals.items():
        leaf = profile.locations[profile.stacks[stack][1]]
        endpoint = profile.labels_of(label_set).get("endpoint")
        function = leaf.function, leaf.file, bool(leaf.native)
        times[endpoint][function][label_set] += values[profile.main]
        if leaf.native:
            callers[endpoint, function][profile.python_location(stack)] += values[profile.main]

    grouped = set(times) != {None}
    lines = ["", f"Hottest functions{' per endpoint' * grouped} (self time):"]
    group_times = Counter({group: sum(each.total() for each in times[group].values()) for group in times})
    rows: list[tuple[str, str, str]] = []  # a share, a function and its labels; a group's heading is all in the first
    for group, time in group_times.most_common(_GROUPS):
        if grouped:
            rows.append((f"{time / total:7.1%}  {_heading(group)}", "", ""))
        hottest = Counter({function: each.total() for function, each in times[group].items()})
        for function, own in hottest.most_common(_FUNCTIONS_PER_GROUP if grouped else _FUNCTIONS):
            if own and own >= total / 2000:
                unshown = _UNSHOWN_IF_NATIVE if function[2] else _UNSHOWN_LABELS
                notes = _caller(profile, callers[group, function]), _labels(profile, times[group][function], unshown)
                name = _name(profile, function)
                rows.append((f"{'  ' * grouped}{own / total:7.1%}", name, ", ".join(filter(None, notes))))
    width = max([_LEAST_COLUMN, *(len(name) for _, name, _ in rows)])
    return [*lines, *(f"{share}  {name:<{width}}  {labels}".rstrip() for share, name, labels in rows)]


def _short(text: str) -> str:
    return shortened(text, _WIDTH)


def _name(profile: ProfileData, function: _Function) -> str:
    name, file, is_native = function
    return short_name_of(Function(profile.strings[name], profile.strings[file], None, is_native), _WIDTH)


def _caller(profile: ProfileData, times: Counter[int]) -> str:
    """Names the line of Python under which most of a native function's time was spent."""
    for location, time in times.most_common(1):
        if location:
            name, file, line, _, _ = profile.locations[location]
            caller = short_name_of(Function(profile.strings[name], profile.strings[file], line), _WIDTH)
            return f"under {caller}" + f" {time / times.total():.0%}" * (time < times.total())
    return ""


def _labels(profile: ProfileData, times: Counter[int], unshown: tuple[str, ...]) -> str:
    """Describes the labels under which most of a function's time was spent."""
    shares: Counter[tuple[str, str]] = Counter()
    for label_set, time in times.items():
        labels = profile.labels_of(label_set)
        if WAITS_FOR in labels:  # that says more
            labels.pop("state", None)
        for key, value in labels.items():
            if key not in unshown:
                shares[key, value] += time
    total = times.total()
    for lesser in [label for label, _ in shares.most_common() if label[0] in ("state", WAITS_FOR)][1:]:
        del shares[lesser]  # the splits have those, and they would crowd out the application's labels
    return ", ".join(
        f"{_short(key)}={_short(value)}" + f" {time / total:.0%}" * (time < total)
        for (key, value), time in shares.most_common(_LABELS)
        if time >= total / 20
    )
