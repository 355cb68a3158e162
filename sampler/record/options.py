"""What to sample and how, and the checks on the arguments that the public classes take."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

from stillframe.attach.helper.client import Notify
from stillframe.attach.helper.wire import Mode
from stillframe.attach.labels.planning import compile_label, plans_for
from stillframe.attach.labels.plans import Plan, Source
from stillframe.attach.labels.resolve import REQUEST_LABELS, TASK_LABELS
from stillframe.attach.waits import awaits
from stillframe.sampler.record.limits import MAX_RATE, MIN_RATE
from stillframe.sampler.sources.ticks import ThreadFilter

if TYPE_CHECKING:
    from stillframe.attach.process.perf import EventName

DEFAULT_BUFFER = 32 << 20
FEATURES = ("labels", "auto_labels", "tasks", "native")
DEFAULT_FEATURES = ("labels", "auto_labels")

LabelPaths = Mapping[str, str] | Iterable[tuple[str, str]]
LabelFiles = str | os.PathLike[str] | Iterable[str | os.PathLike[str] | Source]
_Item = TypeVar("_Item")


class Options(NamedTuple):
    mode: Mode
    rate: float
    plans: Sequence[Plan]
    tasks: bool
    native: bool
    threads: ThreadFilter | None
    buffer: int
    duration: float | None
    subprocesses: bool | None  # None leaves it to `follows_descendants`
    nonblocking: bool
    max_hold: float
    process_labels: Callable[[int], Mapping[str, str]] | None
    event: "EventName | None"
    every: int

    @property
    def period(self) -> int:
        return round(1e9 / self.rate)

    @property
    def follows_descendants(self) -> bool:
        """Sampling a perf event keeps threads traced, so descendants are then followed only on request."""
        return not self.event if self.subprocesses is None else self.subprocesses


def several(items: Iterable[_Item]) -> list[_Item]:
    """The items as a list. A lone string counts as one item, not as its characters."""
    return [cast(_Item, items)] if isinstance(items, str) else list(items)


def one_of(name: str, word: str, choices: Collection[str]) -> str:
    if (found := str(word).strip().lower()) not in choices:
        raise ValueError(f"{word!r} is not {name}. Give one of {', '.join(choices)}")
    return found


def within(name: str, number: float, lowest: float, highest: float, unit: str) -> float:
    if not isinstance(number, int | float):
        raise TypeError(f"{name} is a number of {unit}, not a {type(number).__name__}")
    if not lowest <= number <= highest:
        raise ValueError(f"{name} is {number}. Give from {lowest:g} to {highest:g} {unit}")
    return number


def checked_rate(rate: float) -> float:
    return within("rate", rate, MIN_RATE, MAX_RATE, "samples a second")


def checked_event(event: str | None) -> "EventName | None":
    if event is None:
        return None
    from stillframe.attach.process.perf import parse_event

    if (name := parse_event(event)).kind == "app":
        raise ValueError(f"{event!r} is the application's own. Use its EventProfile, or `stillframe events`")
    return name


def checked_pid(pid: int) -> int:
    if not isinstance(pid, int):
        raise TypeError(f"a PID is an int, not a {type(pid).__name__}")
    if pid < 1:
        raise ValueError(f"{pid} is not a PID. Give a positive number")
    return pid


def checked_features(features: Iterable[str]) -> frozenset[str]:
    checked = frozenset(one_of("a feature", each, FEATURES) for each in several(features))
    if "native" in checked:
        from stillframe.attach.native.machine import require_support

        require_support()
    return checked


def checked_engine(engine: str | None) -> str:
    return "c" if engine is None else one_of("an engine", engine, ("c", "python"))


def label_plans(
    features: Collection[str], labels: LabelPaths, files: LabelFiles = (), more: Collection[str] = ()
) -> list[Plan]:
    """The plans that read the wanted labels. `more` names automatic labels beyond the usual ones."""
    pairs = list(labels.items() if isinstance(labels, Mapping) else labels)
    listed = [files] if isinstance(files, str | os.PathLike) else files
    sources = [each if isinstance(each, Source) else _load(each) for each in listed]
    automatic = REQUEST_LABELS | set(more) if "auto_labels" in features else set()
    explicit = [plan for key, path in pairs for plan in compile_label(key, path)]
    if "tasks" in features:
        explicit, automatic = awaits.plans() + explicit, automatic | TASK_LABELS
    return plans_for(explicit, automatic, "labels" in features, sources)


def _load(file: str | os.PathLike[str]) -> Source:
    from stillframe.attach.labels.sources import load

    return load(file)


def thread_filter(threads: Iterable[str | int] | None) -> ThreadFilter | None:
    if threads is None:
        return None
    wanted = [threads] if isinstance(threads, int) else several(threads)
    patterns = [each for each in wanted if isinstance(each, str)]
    return lambda tid, name: tid in wanted or any(name == each or fnmatchcase(name or "", each) for each in patterns)


def listeners(on_warning: Notify | None, on_progress: Notify | None) -> tuple[Notify, Notify]:
    return on_warning or partial(_log, "warning"), on_progress or partial(_log, "info")


def _log(level: str, text: str) -> None:
    import logging

    getattr(logging.getLogger("stillframe"), level)("%s", text)
