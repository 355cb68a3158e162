"""How idle time, and the parts into which wall time is split, are put into words."""

from stillframe.sampler.cli.display.tables import share
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.splits import Part, Split, lacks_awaits, main_parts
from stillframe.sampler.model.text import elided, shortened
from stillframe.sampler.model.units import amount

AWAIT_IS_MISSING = "await: time in `await` or in parked greenlets was not recorded. Record with --tasks to include it."
WAITS_ARE_MISSING = (
    "waits: no sample says what it waited for, as in an earlier release's profiles. Record again, and if this stays, "
    "run `stillframe doctor --pid PID`."
)
SIDE_BY_SIDE = "work done side by side adds up"
_WIDTH = 60
_NEARLY_ALL = 0.9


def idle_lines(total: float, rest: float, unit: str, remedy: str = "") -> list[str]:
    """`rest` is what remains of `total` without the idle time. `remedy` says how to see that."""
    if rest == total:
        return []
    line = f"idle: {amount(total - rest, unit)} ({share(total - rest, total)}) of waiting for work is set aside"
    return [line + f", which leaves {amount(rest, unit)}" * bool(rest) + f". {remedy}." * bool(remedy)]


def all_idle(profile: ProfileData) -> str:
    if lacks_awaits(profile):
        return "Every thread was waiting for work. Requests may be waiting in `await`: --tasks shows them."
    return "Every thread was waiting for work. Profile the program while it has requests or jobs to serve."


def described(split: Split, most: int | None, least_share: float) -> list[tuple[int, str]]:
    """The time of each main part, and its share and cause in words. With no `most`, every part is given."""
    parts, total = split.parts(), split.total
    rows = [(part.time, _words(part)) for part in (main_parts(parts, most, least_share) if most else parts)]
    if (rest := total - sum(time for time, _ in rows)) >= total / 200:
        rows.append((rest, "other"))
    return [(time, f"{time / total:4.0%} {words}") for time, words in rows if time > 0]


def _words(part: Part) -> str:
    words = part.cause.words
    if not (holder := part.holder):
        return words
    name, where = elided(holder.name or "another thread", _WIDTH), ""
    if holder.function:
        where = " most often" * (holder.function_time < _NEARLY_ALL * holder.time)
        where += f" in {shortened(holder.function, _WIDTH)}"
    if holder.time >= _NEARLY_ALL * part.time:
        return f"{words} that {name} holds{where}"
    return f"{words} ({holder.time / part.time:.0%} of it held by {name}{where})"
