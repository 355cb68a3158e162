"""`stillframe doctor --pid` finds out which labels a program gives. It first looks for paths that might give more, and
then samples with those and the usual ones, so that all that it reports has really come."""

import re
import time
from argparse import Namespace
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.errors import AttachError
from stillframe.attach.labels import versions
from stillframe.attach.labels.built_in import built_in
from stillframe.attach.labels.planning import ON_REQUEST, compile_label
from stillframe.attach.labels.plans import Package, Source
from stillframe.attach.labels.resolve import Resolver
from stillframe.attach.process.procfs import cpu_time
from stillframe.attach.survey.starts import Suggestion, Survey, Surveyor, Variable
from stillframe.attach.survey.vocabulary import LIKELY
from stillframe.sampler.api.profile import Sample
from stillframe.sampler.api.profiler import Profiler
from stillframe.sampler.model.idle import WAITS_FOR, WORK
from stillframe.sampler.record.options import FEATURES, label_plans

_MAX_SURVEYED = 4  # processes
_MAX_TRIED, _MAX_SHOWN = 32, 8  # paths
_SURVEY_SHARE = 0.4  # of the duration
_MIN_LOOKS, _PAUSE = 5, 0.005
_RATE = 200
_MIN_RUNNING = 20  # samples, for a share of the CPU time
_TRIED = "tried path {}"
_NO_ENDPOINT = re.compile(r"^/.*(?<=/)([0-9]+|[0-9a-f-]{16,})(/|\.|\?|$)|^https?://|^(Task|Thread)-[0-9]")
_TEMPLATE = re.compile(r"\{\w+|<\w+|\(|/:\w")


class Outcome(NamedTuple):
    """What a path has given, with no value."""

    key: str
    path: str
    distinct_values: int
    share: float  # of the CPU time; 0 if the program used hardly any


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
    endpoint: Outcome  # from whatever source, and without stand-ins such as `[unrouted]`
    flags: list[Outcome]
    suggestions: list[Outcome]
    variables: dict[str, Variable]
    warnings: list[str]


def try_labels(pid: int, runtimes: list[Runtime], arguments: Namespace, may_stop: bool) -> Trial:
    """A server's master serves no request and may not import the application, so the busiest processes are surveyed."""
    runtimes = sorted(runtimes, key=lambda each: -cpu_time(each.process.pid))[:_MAX_SURVEYED]
    survey = _survey(runtimes, _SURVEY_SHARE * arguments.duration)
    tried = _worth_trying(survey)[:_MAX_TRIED]
    while tried and not _is_within_limits(_with_tried(arguments, tried), arguments.label_files):
        tried.pop()
    seconds, warnings = (1 - _SURVEY_SHARE) * arguments.duration, list[str]()
    with Profiler(
        pid,
        mode="wall",
        rate=_RATE,
        features=["labels", "auto_labels", "tasks"],
        labels=_with_tried(arguments, tried),
        label_files=arguments.label_files,
        buffer=0,
        nonblocking=not may_stop,
        on_warning=warnings.append,
    ) as profiler:
        recording = profiler.start_recording(keep_totals=True)
        profiler.wait(seconds)
        profiler.pause()
        busy = [each for each in recording.profile().samples() if each.labels.get(WAITS_FOR) != WORK]
        resolver = profiler._call(lambda session: session.resolver, Resolver())
    return Trial(
        arguments.duration,
        sum(each.values[0] for each in busy),
        _sources_in(runtimes, arguments.label_files),
        resolver,
        {key for each in busy for key in each.labels},
        _outcome("endpoint", "", "endpoint", busy),
        [_outcome(key, path, key, busy) for key, path in arguments.labels],
        _best(tried, busy),
        survey.variables,
        [each for each in warnings if each.startswith("greenlet")],
    )


def _with_tried(arguments: Namespace, tried: list[Suggestion]) -> list[tuple[str, str]]:
    return [*arguments.labels, *((_TRIED.format(at), each.path) for at, each in enumerate(tried))]


def _is_within_limits(labels: list[tuple[str, str]], files: list[Source]) -> bool:
    with suppress(ValueError):
        return bool(label_plans(FEATURES, labels, files))
    return False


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
    """The best first, with the keys taking turns. An endpoint has four turns to another key's one."""
    ranks: Counter[str] = Counter()
    ranked = []
    for each in sorted(survey.suggestions.values(), key=lambda each: (-each.score, len(each.path))):
        with suppress(ValueError):  # a name that a path cannot hold
            compile_label(each.key, each.path)
            ranks[each.key] += 1
            ranked.append((ranks[each.key] / (4 if each.key == "endpoint" else 1), each))
    return [each for _, each in sorted(ranked, key=lambda pair: pair[0])]


def _values(samples: list[Sample], key: str) -> Counter[str]:
    """The time of each value."""
    values: Counter[str] = Counter()
    for each in samples:
        if each.labels.get(key, "None") not in ("None", "", "[unrouted]", "[response body]"):
            values[each.labels[key]] += each.values[1]
    return values


def _outcome(key: str, path: str, label: str, busy: list[Sample]) -> Outcome:
    """The share is not of wall time, as an unknown server's idle threads cannot be told from those that wait."""
    running = [each for each in busy if each.labels.get("state") == "running"]
    is_enough = sum(each.values[0] for each in running) >= _MIN_RUNNING
    share = _values(running, label).total() / sum(each.values[1] for each in running) if is_enough else 0
    return Outcome(key, path, len(_values(busy, label)), share)


def _best(tried: list[Suggestion], busy: list[Sample]) -> list[Outcome]:
    """Leaves out a path that gave nothing, or nothing new, or raw paths or tasks' names for an endpoint."""
    found = []
    for at, each in enumerate(tried):
        values = _values(busy, _TRIED.format(at))
        if values and not (each.key == "endpoint" and any(map(_NO_ENDPOINT.search, values))):
            outcome = _outcome(each.key, each.path, _TRIED.format(at), busy)
            is_template = any(map(_TEMPLATE.search, values))
            merit = each.score + 2 * is_template + 4 * (len(values) > 1) + 4 * outcome.share
            # An endpoint that never varies is more often the program's command or class than its only kind of job.
            if len(values) > 1 or is_template or each.key != "endpoint" or each.score >= LIKELY:
                found.append((merit, outcome, frozenset(values)))
    usual = [frozenset(_values(busy, key)) for key in {each.key for each in tried}]
    known: dict[bool, list[frozenset[str]]] = {True: usual, False: [*usual]}  # a thread-local outlasts any one frame
    shown: list[Outcome] = []
    for _, outcome, distinct in sorted(found, key=lambda each: -each[0]):
        is_crowded = sum(each.key == outcome.key for each in shown) >= _MAX_SHOWN // 2
        alike = known[outcome.path.startswith("module ")]
        if not is_crowded and not any(distinct <= each for each in alike):
            shown.append(outcome)
            alike.append(distinct)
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
