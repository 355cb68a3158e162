"""Label plans: where in a thread's context a label's value is, as data that an engine runs."""

import re
from typing import NamedTuple

from attach.limits import MAX_LABEL

MAX_STEPS = 16

_SEGMENT = re.compile(
    r"""(?:^|\.)(?P<bare>[^.\[\]]+) | \[(?: (?P<index>-?\d+) | "(?P<double>[^"]*)" | '(?P<single>[^']*)' )\]""",
    re.VERBOSE,
)


class Step(NamedTuple):
    """A key or attribute named `text`; or, given a `number`, first the index or int key."""

    text: str
    number: int | None = None
    is_prefix: bool = False


class Plan(NamedTuple):
    key: str  # empty: what the steps lead to is a dict of labels
    variable: str
    steps: tuple[Step, ...] = ()


PROFILE_LABELS = Plan("", "profile_labels")


def compile_label(spec: str) -> list[Plan]:
    """The plans for `KEY=VAR[.path]`, best first. Raises ValueError.

    A variable's name may itself have dots (`flask.request_ctx`), so each way to split is a plan.
    """
    key, _, path = (part.strip() for part in spec.partition("="))
    segments = list(_SEGMENT.finditer(path))
    if not key or not segments or not segments[0]["bare"] or "".join(s[0] for s in segments) != path:
        raise ValueError(
            f"{spec!r} is not KEY=VAR[.path]. Name the label and a ContextVar, as in tenant=request.user.org"
        )
    if path.startswith("."):
        raise ValueError(f"{spec!r} names no variable. Put the ContextVar's name before the first dot")
    if len(segments) > MAX_STEPS or max(len(key), len(path)) > MAX_LABEL:
        raise ValueError(f"label {key[:40]!r} is too long. Use at most {MAX_STEPS} steps and {MAX_LABEL} characters")
    steps = [_step(segment) for segment in segments]
    dotted = next((i for i, segment in enumerate(segments) if not segment["bare"]), len(segments))
    return [Plan(key, path[: segments[n - 1].end()], tuple(steps[n:])) for n in range(dotted, 0, -1)]


def _step(segment: re.Match[str]) -> Step:
    text = segment["bare"] or segment["index"]
    if not text:
        return Step(segment["double"] or segment["single"] or "")
    if text.endswith("*"):
        return Step(text[:-1], is_prefix=True)
    return Step(text, int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else None)
