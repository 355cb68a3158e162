"""Puts what `stillframe doctor` has found out about labels into words. It shows names and counts, and no value."""

import re
import shlex
from collections.abc import Iterator

from stillframe.attach.labels import versions
from stillframe.attach.labels.resolve import TRACE_LABELS
from stillframe.sampler.cli.steps.label_trial import Outcome, SourceOutcome, Trial


def lines_of(trial: Trial) -> Iterator[str]:
    yield ""
    if trial.busy_samples:
        yield f"Labels that came in {trial.seconds:g} s of watching:"
    else:
        yield f"The program was idle for all {trial.seconds:g} s of watching. Run this under load, or with -d 30."
    for source in trial.sources:
        yield from _of_source(source, trial)
    for flag in trial.flags:
        amount = _amount(flag) if flag.distinct_values else f"none. {versions.CHECK_THE_PATH}"
        yield f"  --label {flag.key}: {amount}"
    if trial.endpoint.distinct_values:
        yield f"  In all, endpoint had {_amount(trial.endpoint)}."
    if not trial.sources:
        yield "  none from libraries, as the program has imported none that stillframe has rules for"
    yield from (f"  {each}" for each in trial.warnings)

    if trial.suggestions:
        yield from ("", "Paths that gave values, best first:")
    for each in trial.suggestions:
        yield from (f"  {_flag(each.key, each.path)}", f"      {_amount(each)}")

    yield from ("", "Context variables that are set just now:" + " none" * (not trial.variables))
    for name, (kind, paths) in sorted(trial.variables.items()):
        yield f"  {name} ({kind})" + ": read with no flag" * (name == "profile_labels")
        for path in paths if name != "profile_labels" else ():
            key = re.sub(r"\W", "_", path.rpartition(".")[2].removeprefix("structlog_"))
            if path not in (each.path for each in trial.suggestions):
                yield f"      {_flag(key, path)}"


def _of_source(source: SourceOutcome, trial: Trial) -> Iterator[str]:
    name = source.package.name
    came = [label for label in source.labels if (name, label) in trial.resolver.given]
    version = f" (version {source.version})" if source.version else ""
    yield f"  {name}: {', '.join(came) or 'none'}{version}"
    missing: dict[str, list[str]] = {}
    for label in source.labels:
        if label not in came:
            missing.setdefault(_reason(source, label, bool(came), trial), []).append(label)
    for reason, labels in missing.items():
        yield f"      no {', '.join(labels)}: {reason}"


def _reason(source: SourceOutcome, label: str, gave_others: bool, trial: Trial) -> str:
    package, resolver = source.package, trial.resolver
    misread = {each for name, each in resolver.misread() if name == package.name}
    if label in misread or (label in TRACE_LABELS and "trace_id" in misread):
        return versions.why_not(package, source.version)
    if (package.name, label) in resolver.stood_in and label in trial.seen_keys:
        return "the only work that was seen had no route yet, or none at all"
    if label not in TRACE_LABELS and (others := sorted(name for name, each in resolver.given if each == label)):
        return f"it came from {' and '.join(others)}"
    if not package.newest:  # it is the user's own
        return "no sample had a value at its paths"
    work = "span" if label in TRACE_LABELS else "request or job"
    if gave_others:
        return f"no {work} that was seen had one"
    return f"no sample was inside a {work} of its own" + versions.untested(
        package, source.version, ", and this version is "
    )


def _flag(key: str, path: str) -> str:
    return f"--label {shlex.quote(f'{key}={path}')}"


def _amount(outcome: Outcome) -> str:
    count = outcome.distinct_values
    return f"{count} value{'s' * (count != 1)}" + f", for {outcome.share:.0%} of the CPU time" * bool(outcome.share)
