"""`stillframe doctor --pid` finds out which labels a program gives. It first looks for paths that might give more, and
then samples with those and the usual ones, so that all that it reports has really come. Nothing is stopped."""

import re
import time
from argparse import Namespace
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from stillframe.attach.cpython.limits import MAX_LABELS
from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.errors import AttachError
from stillframe.attach.labels import versions
from stillframe.attach.labels.built_in import built_in
from stillframe.attach.labels.planning import ON_REQUEST, compile_label
from stillframe.attach.labels.plans import Package, Source
from stillframe.attach.labels.resolve import Resolver
from stillframe.attach.process.procfs import cpu_time
from stillframe.attach.survey.starts import Suggestion, Survey, Surveyor, Variable
from stillframe.sampler.api.profile import Sample
from stillframe.sampler.api.profiler import Profiler
from stillframe.sampler.model.idle import WAITS_FOR, WORK

_MAX_SURVEYED = 4  # processes
_MAX_TRIED, _MAX_SHOWN = 32, 8  # paths
_MAX_THREAD_LOCALS = 8
_SURVEY_SHARE = 0.4  # of the duration
_MIN_LOOKS, _PAUSE = 5, 0.005
_RATE = 200
_TRIED = "tried path {}"
_RAW_PATH = re.compile(r"^/.*(?<=/)([0-9]+|[0-9a-f-]{16,})(/|\.|\?|$)|^https?://")
_TEMPLATE = re.compile(r"\{\w+|<\w+|\(|/:\w")


class Outcome(NamedTuple):
    """What a path has given, with no value."""

    key: str
    path: str
    distinct_values: int
    share: float  # of the samples that were not idle


class SourceOutcome(NamedTuple):
    package: Package
    version: str
    labels: list[str]  # those that it has rules for


class Trial(NamedTuple):
    seconds: float
    busy_samples: int
    sources: list[SourceOutcome]  # of the libraries that are imported, and the user's files
    resolver: Resolver
    seen_keys: set[str]
    flags: list[Outcome]
    suggestions: list[Outcome]
    variables: dict[str, Variable]
    warnings: list[str]


def try_labels(pid: int, runtimes: list[Runtime], arguments: Namespace) -> Trial:
    """A server's master serves no request and may not import the application, so the busiest processes are surveyed."""
    runtimes = sorted(runtimes, key=lambda each: -cpu_time(each.process.pid))[:_MAX_SURVEYED]
    survey = _survey(runtimes, _SURVEY_SHARE * arguments.duration)
    taken = {key for key, _ in arguments.labels} | {x.label for each in arguments.label_files for x in each.rules}
    tried = _worth_trying(survey)[: max(min(_MAX_TRIED, MAX_LABELS - len(taken)), 0)]
    seconds, warnings = (1 - _SURVEY_SHARE) * arguments.duration, list[str]()
    with Profiler(
        pid,
        mode="wall",
        rate=_RATE,
        features=["labels", "auto_labels", "tasks"],
        labels=[*arguments.labels, *((_TRIED.format(at), each.path) for at, each in enumerate(tried))],
        label_files=arguments.label_files,
        buffer=0,
        nonblocking=True,
        on_warning=warnings.append,
    ) as profiler:
        recording = profiler.start_recording(keep_totals=True)
        profiler.wait(seconds)
        profiler.pause()
        busy = [each for each in recording.profile().samples() if each.labels.get(WAITS_FOR) != WORK]
        resolver = profiler._call(lambda session: session.resolver, Resolver())
    return Trial(
        seconds,
        sum(each.values[0] for each in busy),
        _sources_in(runtimes, arguments.label_files),
        resolver,
        {key for each in busy for key in each.labels},
        [_outcome(key, path, _values(busy, key), busy) for key, path in arguments.labels],
        _best(tried, busy),
        survey.variables,
        [each for each in warnings if each.startswith("greenlet")],
    )


def _survey(runtimes: list[Runtime], seconds: float) -> Survey:
    survey, surveyors = Survey(), []
    for runtime in runtimes:
        with suppress(AttachError):  # a worker may end meanwhile
            surveyors += [Surveyor(runtime, survey)] * (runtime.layout.thread_context is not None)
    looks, end = 0, time.monotonic() + seconds
    while surveyors and (looks < _MIN_LOOKS or time.monotonic() < end):
        for surveyor in surveyors:
            with suppress(AttachError):
                surveyor.look()
        looks += 1
        time.sleep(_PAUSE)
    return survey


def _worth_trying(survey: Survey) -> list[Suggestion]:
    """The best first, but with every key's best before any key's second best."""
    ranks: Counter[str] = Counter()
    ranked = []
    for each in sorted(survey.suggestions.values(), key=lambda each: (-each.score, len(each.path))):
        with suppress(ValueError):  # a name that a path cannot hold
            compile_label(each.key, each.path)
            ranks.update([each.key, "module" * each.path.startswith("module ")])
            if not each.path.startswith("module ") or ranks["module"] <= _MAX_THREAD_LOCALS:
                ranked.append((ranks[each.key] / (4 if each.key == "endpoint" else 1), each))
    return [each for _, each in sorted(ranked, key=lambda pair: pair[0])]


def _values(samples: list[Sample], key: str) -> Counter[str]:
    """The time of each value."""
    values: Counter[str] = Counter()
    for each in samples:
        if each.labels.get(key, "None") not in ("None", ""):
            values[each.labels[key]] += each.values[1]
    return values


def _outcome(key: str, path: str, values: Counter[str], busy: list[Sample]) -> Outcome:
    return Outcome(key, path, len(values), values.total() / max(sum(each.values[1] for each in busy), 1))


def _best(tried: list[Suggestion], busy: list[Sample]) -> list[Outcome]:
    """Leaves out a path that gave nothing, or raw paths for an endpoint, or only what is known already."""
    found = []
    for at, each in enumerate(tried):
        values = _values(busy, _TRIED.format(at))
        if values and not (each.key == "endpoint" and any(map(_RAW_PATH.search, values))):
            outcome = _outcome(each.key, each.path, values, busy)
            merit = each.score + 2 * any(map(_TEMPLATE.search, values)) + 2 * (len(values) > 1) + 4 * outcome.share
            found.append((merit, outcome, frozenset(values)))
    known = [frozenset(_values(busy, key)) for key in {each.key for each in tried}]
    shown: list[Outcome] = []
    for _, outcome, distinct in sorted(found, key=lambda each: -each[0]):
        is_crowded = sum(each.key == outcome.key for each in shown) >= _MAX_SHOWN // 2
        if not is_crowded and not any(distinct <= each for each in known):
            shown.append(outcome)
            known.append(distinct)
    return shown[:_MAX_SHOWN]


def _sources_in(runtimes: list[Runtime], files: list[Source]) -> list[SourceOutcome]:
    sources, found = [*files, *built_in()], dict[Package, str]()
    for runtime in runtimes:
        with suppress(AttachError):
            found |= versions.imported(runtime, [each.package for each in sources if each.package not in found])
    outcomes = (
        SourceOutcome(each.package, found.get(each.package, ""), _labels_of(each))
        for each in sources
        if each.package in found or each in files
    )
    return [each for each in outcomes if each.labels]


def _labels_of(source: Source) -> list[str]:
    return [*dict.fromkeys(rule.label for rule in source.rules if rule.label and rule.label not in ON_REQUEST)]
