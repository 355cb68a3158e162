"""The summary's tables of functions: the application's lines first, and then what is hottest in libraries."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from stillframe.sampler.cli.display.tables import group_name, short_name_of
from stillframe.sampler.model.analysis import Function
from stillframe.sampler.model.application import application_share, categories_of, without_libraries
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.frames import Category, file_names, is_foreign
from stillframe.sampler.model.idle import WAITS_FOR
from stillframe.sampler.model.text import elided, shortened

GROUPS = 8
_FUNCTIONS, _FUNCTIONS_PER_GROUP, _LIBRARY_FUNCTIONS = 10, 3, 5
_LABELS = 3
_NOTABLE = 0.1  # a smaller share of the time, in the application or in libraries, gets no table of its own
_NEARLY_ALL = 0.99
_WIDTH = 48
_LEAST_COLUMN = 40
_IN_SPLITS = "endpoint", "waits_on", "held_by", "held_in"
_UNSHOWN_LABELS = {*_IN_SPLITS, "thread_id", "thread_name", "task_name", "awaited_by", "trace_id", "span_id"}
_STATES = "state", WAITS_FOR

_Label = tuple[str, str]
_Row = tuple[str, str, str]  # a share, a function and its notes; a heading is all in the first
_Samples = Counter[tuple[int, int]]  # time by stack and label set


def hottest(profile: ProfileData) -> Iterator[str]:
    names = file_names(profile.python_files())
    per = " per endpoint" * ("endpoint" in profile.label_keys())
    if application_share(profile) < _NOTABLE:
        yield from _table(f"Hottest functions{per} (self time):", [*_by_endpoint(profile, names, has_lines=False)])
        return
    title = f"Hottest functions{per} (the application's lines, with the libraries that they call):"
    yield from _table(title, [*_by_endpoint(without_libraries(profile), names, has_lines=True)])
    if rows := _in_libraries(profile, names):
        yield from _table("Hottest in libraries (self time):", rows)


def _table(title: str, rows: list[_Row]) -> Iterator[str]:
    width = max([_LEAST_COLUMN, *(len(name) for _, name, notes in rows if notes)])
    yield f"\n{title}"
    yield from (f"{share}  {name:<{width}}  {notes}".rstrip() for share, name, notes in rows)


def _by_endpoint(profile: ProfileData, names: Mapping[str, str], has_lines: bool) -> Iterator[_Row]:
    """The time outside endpoints comes last. A label that a whole group has is given once, above its rows."""
    total, endpoints = profile.total() or 1, profile.values_of(["endpoint"])
    groups: defaultdict[str | None, _Samples] = defaultdict(Counter)
    for sample, values in profile.totals.items():
        groups[endpoints[sample[1]][0]][sample] = values[profile.main]
    named = sorted((each for each in groups if each is not None), key=lambda each: -groups[each].total())
    if everywhere := _shared(profile, Counter({key: time for each in groups.values() for key, time in each.items()})):
        yield f"  All with {', '.join(map(_label, everywhere))}", "", ""
    for endpoint in [*named[:GROUPS], *[None] * (None in groups)]:
        samples = groups[endpoint]
        shared = everywhere + [each for each in _shared(profile, samples) if each not in everywhere]
        if named:
            said = [_label(each) for each in shared[len(everywhere) :] if each[1] != endpoint][:_LABELS]
            yield f"{samples.total() / total:7.1%}  {', '.join([group_name(['endpoint'], (endpoint,)), *said])}", "", ""
        for function, own in _heaviest(profile, samples, has_lines)[: _FUNCTIONS_PER_GROUP if named else _FUNCTIONS]:
            # Each of the collector's functions would repeat its generations.
            unshown = [key for key, _ in shared] + ["gc_generation"] * function.is_native
            caller = _caller(profile, own, names, None) if function.is_native else ""
            notes = ", ".join(filter(None, (caller, _labels(profile, own, unshown))))
            yield f"{'  ' * bool(named)}{own.total() / total:7.1%}", short_name_of(function, _WIDTH, names), notes


def _shared(profile: ProfileData, samples: _Samples) -> list[_Label]:
    """The labels that nearly all of these samples have. Unsampled time has few labels, and is not counted."""
    sampled = Counter({key: time for key, time in samples.items() if profile.totals[key][0]})
    least = _NEARLY_ALL * sampled.total()
    return [
        label for label, time in _label_times(profile, sampled).items() if time >= least and label[0] not in _STATES
    ]


def _in_libraries(profile: ProfileData, names: Mapping[str, str]) -> list[_Row]:
    total, categories = profile.total(), categories_of(profile)
    foreign = [
        is_foreign(each, profile.strings[at.file]) for each, at in zip(categories, profile.locations, strict=True)
    ]
    samples = Counter(
        {key: sums[profile.main] for key, sums in profile.totals.items() if foreign[profile.stacks[key[0]][1]]}
    )
    if samples.total() < _NOTABLE * total:
        return []
    most = _FUNCTIONS if profile.has_native else _LIBRARY_FUNCTIONS
    own_lines = {at for at, each in enumerate(categories) if each == Category.APPLICATION}
    return [
        (f"{own.total() / total:7.1%}", short_name_of(function, _WIDTH, names), _caller(profile, own, names, own_lines))
        for function, own in _heaviest(profile, samples, has_lines=False)[:most]
    ]


def _heaviest(profile: ProfileData, samples: _Samples, has_lines: bool) -> list[tuple[Function, _Samples]]:
    """Each function with the samples in which it is the innermost."""
    functions: defaultdict[Function, _Samples] = defaultdict(Counter)
    for sample, time in samples.items():
        functions[_function_at(profile, profile.stacks[sample[0]][1], has_lines)][sample] = time
    least = max(profile.total() / 2000, 1)
    return sorted((item for item in functions.items() if item[1].total() >= least), key=lambda item: -item[1].total())


def _function_at(profile: ProfileData, location: int, has_lines: bool) -> Function:
    name, file, line, _, native = profile.locations[location]
    return Function(profile.strings[name], profile.strings[file], line if has_lines else None, bool(native))


def _caller(profile: ProfileData, samples: _Samples, names: Mapping[str, str], among: Collection[int] | None) -> str:
    """Names the line under which most of these samples were: one of those locations if it can, or else any Python."""
    times: Counter[int] = Counter()
    for (stack, _), time in samples.items():
        location = next((at for at in profile.locations_of(stack) if at in among), 0) if among else 0
        is_native = profile.locations[profile.stacks[stack][1]].native
        times[location or (profile.python_location(stack) if is_native else 0)] += time
    ((location, time),) = times.most_common(1)
    if not location:
        return ""
    caller = short_name_of(_function_at(profile, location, True), _WIDTH, names)
    return f"under {caller}" + f" {time / times.total():.0%}" * (time < times.total())


def _label_times(profile: ProfileData, samples: _Samples) -> Counter[_Label]:
    by_set, times = Counter[int](), Counter[_Label]()
    for (_, label_set), time in samples.items():
        by_set[label_set] += time
    for label_set, time in by_set.items():
        labels = profile.labels_of(label_set)
        if WAITS_FOR in labels:  # that says more
            labels.pop("state", None)
        times.update({label: time for label in labels.items() if label[0] not in _UNSHOWN_LABELS})
    return times


def _labels(profile: ProfileData, samples: _Samples, unshown: Collection[str]) -> str:
    """Describes the labels under which most of a function's time was spent."""
    total, times = samples.total(), _label_times(profile, samples).most_common()
    lesser = [label for label, _ in times if label[0] in _STATES][1:]  # the splits have those
    shown = [(label, time) for label, time in times if label[0] not in unshown and label not in lesser]
    return ", ".join(
        _label(label) + f" {time / total:.0%}" * (time < total) for label, time in shown[:_LABELS] if time >= total / 20
    )


def _label(label: _Label) -> str:
    return f"{shortened(label[0], _WIDTH)}={elided(label[1], _WIDTH)}"
