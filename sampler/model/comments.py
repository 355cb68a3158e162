"""A profile's facts as lines of English, for summaries, pages and other people's viewers."""

from collections import Counter
from collections.abc import Iterator

from stillframe.sampler.model.awaited import thing_awaited
from stillframe.sampler.model.facts import Facts, Method
from stillframe.sampler.model.frames import file_names
from stillframe.sampler.model.hangs import Deadlock, DeadlockedThread, StallPlace, StallSum
from stillframe.sampler.model.heap_use import heap_lines
from stillframe.sampler.model.reach import reach_lines
from stillframe.sampler.model.text import printable
from stillframe.sampler.model.units import amount

_WARNING_SHARE = 0.1  # a larger share of missing or late samples earns a warning
# For each cause of dropped samples, and below of unsampled time: what happened, and the remedy.
DROPS = {
    "torn": ("stopped in the middle of an update", "Report this, unless a compiler such as Nuitka made that code"),
    "unsteady": ("changed while it was read without a stop", "Leave out --nonblocking, if you gave it"),
    "refused": ("could not be stopped, as under another tracer", "`stillframe doctor --pid PID` names the obstacle"),
    "late": ("did not stop in time", "Record for longer, or give the target more CPU"),
    "moved": ("had moved on from the event", "A higher --every leaves more time for each"),
    "out_of_reach": (
        "could not be held without risking a descendant's setuid privileges",
        "Give stillframe CAP_SYS_PTRACE, or the target's CPUs",
    ),
    "replaced": (
        "ran code that was freed before it could be checked",
        "Record for longer: this happens only now and then",
    ),
    "forking": ("could not wait for another thread's fork", "Fork before other threads are started"),
}
GAPS = {
    "missed": ("no tick fell on it", "Raise --rate or --duration, and give stillframe CPU time of its own"),
    "dropped": ("its samples were dropped", "Record again"),
    "not_yet_read": (
        "new Python processes used it before they could be attached to",
        "Profile a longer run of them, or start them by fork",
    ),
    "unreadable": ("processes that could not be read used it", "See the warnings about them"),
    "not_python": ("programs that are not Python used it", "--no-subprocesses leaves them out"),
}
_UNKNOWN = "could not be read", "Record again"
_SHOWN_PLACES, _SHOWN_DEADLOCKS, _SHOWN_THREADS = 3, 3, 6
_WIDTH = 80  # of one of the target's names


def comments_of(facts: Facts) -> list[str]:
    """Every fact, as a line of text."""
    return [*map(_method, facts.methods), *shortfall_of(facts), *details_of(facts)]


def details_of(facts: Facts) -> list[str]:
    """Every line but those about the method and the shortfall."""
    merged = [f"merged from {facts.parts} profiles"] * (facts.parts > 1)
    sampling = *_count(facts), *_causes(facts), *_cost(facts)
    return [*_memory(facts), *sampling, *_warnings(facts), *merged, *facts.notes, *hangs_of(facts)]


def caveats_of(facts: Facts) -> list[str]:
    """The lines that a reader needs in order to judge the profile's figures."""
    warnings = *_warnings(facts), *_noted_warnings(facts)
    return [*shortfall_of(facts), *_memory(facts), *_count(facts), *warnings, *hangs_of(facts)]


def alarms_of(facts: Facts) -> list[str]:
    """The lines that must be seen before anything else is."""
    return [*shortfall_of(facts), *_endings(facts), *hangs_of(facts)]


def _endings(facts: Facts) -> list[str]:
    return [f"ending of the process: {', '.join(facts.endings)}"] * bool(facts.endings)


def hangs_of(facts: Facts) -> list[str]:
    """The lines about deadlocks and stalls."""
    lines = [*map(_deadlock, facts.deadlocks[:_SHOWN_DEADLOCKS])]
    if more := facts.deadlocks[_SHOWN_DEADLOCKS:]:
        lines.append(f"deadlocks: {len(more)} more, in process {_listed([str(each.pid) for each in more])}")
    if stalls := facts.stalls:
        lines.append(f"event loop stalls: {_lengths(stalls.sum)}")
        lines += (f"stalled: {_lengths(each.sum)}, {stall_words(each.place)}" for each in stalls.places[:_SHOWN_PLACES])
        rest = stalls.sum.count - sum(each.sum.count for each in stalls.places[:_SHOWN_PLACES])
        lines += [f"stalled: {rest} more in other places"] * (rest > 0 and bool(stalls.places))
    return lines


def shortfall_of(facts: Facts) -> list[str]:
    """A line with the main cause and its remedy, if over a tenth of the time or of the samples is missing."""
    dropped = sum(facts.drops.values()) / (facts.dropped + (facts.taken or 0) or 1)
    if (unsampled := sum(facts.unsampled.values()) / (facts.total or 1)) > _WARNING_SHARE:
        gap = Counter(facts.unsampled).most_common(1)[0][0]
        if gap != "dropped" or not dropped:
            cause, remedy = GAPS.get(gap, _UNKNOWN)
            return [f"incomplete: {unsampled:.0%} of the time is [unsampled], mostly because {cause}. {remedy}."]
    if max(dropped, unsampled) <= _WARNING_SHARE:
        return []
    cause, remedy = DROPS.get(Counter(facts.drops).most_common(1)[0][0], _UNKNOWN)
    return [f"incomplete: {dropped:.0%} of the samples were dropped, mostly because the thread {cause}. {remedy}."]


def _method(method: Method) -> str:
    if method.kind == "heap":
        how = f"heap, a sample for {method.interval:.0f} bytes"
    elif method.kind == "holders":
        how = "holders of memory, read from outside"
    elif method.event.startswith("app:"):
        how = f"event {method.event}, " + (f"sample rate {method.interval:g}" if method.interval else "every one")
    else:
        how = f"event {method.event}" if method.kind == "event" else f"{method.kind} mode"
    return f"stillframe {method.version}, {how}" + ", read without stops" * method.is_unstopped


def _memory(facts: Facts) -> Iterator[str]:
    if facts.heap:
        yield from heap_lines(facts.heap, facts.resident, facts.peak_resident)
    elif facts.resident is not None:
        peak = f", peak {amount(facts.peak_resident, 'bytes')}" if facts.peak_resident else ""
        yield f"resident: {amount(facts.resident, 'bytes')}{peak}"
    if facts.reach:
        yield from reach_lines(facts.reach, facts.resident)


def _count(facts: Facts) -> list[str]:
    return [] if facts.taken is None else [f"samples: {facts.taken} taken, {facts.dropped} dropped"]


def _causes(facts: Facts) -> Iterator[str]:
    for cause, count in Counter(facts.drops).most_common():
        yield f"dropped: {count} {DROPS.get(cause, _UNKNOWN)[0]}"
    for cause, time in Counter(facts.unsampled).most_common():
        if 1000 * time >= facts.total > 0:
            yield f"unsampled: {time / facts.total:.1%} of the time, as {GAPS.get(cause, _UNKNOWN)[0]}"
    if facts.counted is not None:
        yield f"counted: {facts.counted} events by the kernel"
    if facts.live is not None:
        yield f"live: {facts.live} samples"
    if facts.unread:
        yield f"unread: {facts.unread} samples have no stack, and are under [native]"
    if facts.lost_markers:
        yield "markers: the buffer was full, so the oldest are missing"
    if facts.has_ended_abruptly:
        yield "ended: with no shutdown, by a signal, os._exit or exec (--subprocesses follows an exec)"


def _cost(facts: Facts) -> Iterator[str]:
    if facts.rates_asked:
        yield f"rate: {facts.rate:.1f} Hz achieved, {' to '.join(f'{each:g}' for each in facts.rates_asked)} Hz asked"
    if facts.skipped_ticks:
        yield f"slowed: {facts.skipped_ticks} ticks were skipped, as holds were longer than --max-hold"
    if facts.stops:
        names = "median", "99th percentile"
        lengths = [*zip(names, facts.hold_percentiles, strict=False), ("longest", facts.longest_hold)]
        listed = ", ".join(f"{name} {length // 1000} us" for name, length in lengths)
        yield f"held: {facts.held / 1e6:.1f} ms in {facts.stops} stops ({listed})"
    elif facts.stops is not None:
        yield "held: never, no thread was stopped"


def _warnings(facts: Facts) -> Iterator[str]:
    yield from _endings(facts)
    if facts.unreadable_parts:
        yield f"missing: {facts.unreadable_parts} of the stored files could not be read, and their time is left out"
    if (late := min(facts.late / (facts.taken or 1), 1)) > _WARNING_SHARE:
        yield (
            f"late: {late:.0%} of the samples were taken late, so shares may be far off. Let stillframe run on "
            "the target's CPUs, with at least a quarter of its CPU request or weight."
        )
    if facts.is_inexact:
        yield (
            "inexact: this kernel has no /proc/PID/sched, so shares can be off for work that comes in bursts under 1 ms"
        )
    if facts.lost_start is not None:
        which = "parts of it begin" if facts.parts > 1 else "it begins"
        yield f"start lost: the buffer was full, so {which} {facts.lost_start / 1e9:.1f} s late"
    if facts.folded_keys:
        yield f"labels: too many, so some values are [other] for {', '.join(sorted(facts.folded_keys))}"
    if facts.unrecorded:
        remedy = "Raise --interval or --table-size"
        yield f"table full: {facts.unrecorded} samples are missing from what is in use. {remedy}"
    if facts.has_probe_failed:
        yield "probe failed: it ran out of memory, and this is the heap as it was then"


def _noted_warnings(facts: Facts) -> Iterator[str]:
    """The first release wrote these two warnings with rounded shares and no counts, so they are kept as notes."""
    for start in "incomplete: ", "late: ":
        if note := next((each for each in facts.notes if each.startswith(start)), None):
            yield note + " That is of one of the merged profiles." * (facts.parts > 1)


def _deadlock(deadlock: Deadlock) -> str:
    threads, pid = deadlock.threads, deadlock.pid
    waits = []
    for thread, blocker in zip(threads[:_SHOWN_THREADS], threads[1:] + threads[:1], strict=False):
        lock = thing_awaited("lock", _shown(thread.waits_on))
        what = f"{lock}, held by {_thread(blocker)}" if thread.waits_for == "lock" else f"{_thread(blocker)} to end"
        waits.append(f"{_thread(thread)} waits for {what}")
    waits += [f"and so on, for {len(threads)} threads"] * (len(threads) > _SHOWN_THREADS)
    return f"deadlock: {'; '.join(waits)}. `stillframe dump --pid {pid}` shows where."


def _thread(thread: DeadlockedThread) -> str:
    return f"thread {thread.id}" + f' "{_shown(thread.name)}"' * bool(thread.name)


def _listed(texts: list[str]) -> str:
    distinct = [*dict.fromkeys(texts)]
    return ", ".join(distinct[:_SHOWN_THREADS]) + ", ..." * (len(distinct) > _SHOWN_THREADS)


def _lengths(stalls: StallSum) -> str:
    text = f"{stalls.count} for at least {_time(stalls.total)}"
    if stalls.longest > stalls.total:
        return f"{text} (longest {_time(stalls.longest)}, with its time before this profile)"
    return text + f" (longest {_time(stalls.longest)})" * (stalls.count > 1)


def _time(time: int) -> str:
    """Rounds down, so that a lower bound stays one."""
    return f"{time // 10**6} ms" if time < 10**9 else f"{time // 10**7 / 100:.2f} s"


def stall_words(place: StallPlace) -> str:
    doing = "computing" if place.state == "running" else _shown(place.state)
    if what := " ".join(_shown(each) for each in (place.waits_for, place.waits_on) if each):
        doing += f" on {what}"
    doing += f" held by {_shown(place.held_by)}" * bool(place.held_by)
    where = f"{doing} in {_code(place.function, place.file, place.line)}"
    where += f", calling {_code(place.callee, place.callee_file, 0)}" * bool(place.callee)
    labels = ("endpoint", place.endpoint), ("task_name", place.task_name)
    return ", ".join([where, *(f"{key}={_shown(value)}" for key, value in labels if value)])


def _code(function: str, file: str, line: int) -> str:
    name = file_names([file])[file]
    return _shown(function) + f" ({_shown(name)}{f':{line}' * bool(line)})" * bool(file)


def _shown(text: str) -> str:
    return printable(text if len(text) <= _WIDTH else f"{text[: _WIDTH - 3]}...")
