"""The view of `stillframe top`, as a full screen or as plain tables."""

import time
from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from stillframe.sampler.api.profiler import Profiler, Statistics
from stillframe.sampler.cli.display.findings import lines_of
from stillframe.sampler.cli.display.tables import (
    HEADINGS,
    Shape,
    bare_name_of,
    group_name,
    place_of,
    quantity_of,
    share,
)
from stillframe.sampler.cli.display.waits import all_idle, idle_lines
from stillframe.sampler.model.analysis import Analysis, has_rows, ranked
from stillframe.sampler.model.application import without_libraries
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.findings import Findings
from stillframe.sampler.model.idle import WAITS_FOR, without_idle
from stillframe.sampler.model.merging import merge
from stillframe.sampler.model.text import shortened
from stillframe.sampler.model.transform import where, without_addresses
from stillframe.sampler.model.units import amount

_MAX_INTERVALS = 60
_PLAIN_ROWS = 20
_LEAST_COLUMN, _PLAIN_WIDTH = 40, 60
_FIXED_WIDTH = 30  # of the live table's three columns of numbers, with their padding
_COLUMNS = "self", "total", "time", "function", "file"


class _Interval(NamedTuple):
    profile: ProfileData
    before: Statistics
    after: Statistics


class View:
    """Holds the profiles of the latest intervals, and the user's choice of grouping and order."""

    def __init__(self, profiler: Profiler, arguments: Namespace) -> None:
        self.by: list[str] = arguments.by
        self.is_folded: bool = arguments.app
        self._where, self._focus = arguments.where, arguments.focus
        self.by_total = arguments.sort == "total"
        self.profiler, self._recording = profiler, profiler.start_recording(keep_totals=True)
        self._intervals: deque[_Interval] = deque(
            maxlen=min(ceil(arguments.window / arguments.interval), _MAX_INTERVALS)
        )
        self._counted = self._statistics()
        self._profile: ProfileData | None = None

    def _statistics(self) -> Statistics:
        statistics = self.profiler.statistics
        return statistics._replace(cpu=statistics.cpu + time.thread_time_ns())  # drawing counts as overhead too

    def advance(self) -> None:
        profile, before, self._counted = self._recording.cut()._data, self._counted, self._statistics()
        profile = where(profile, self._where.admit) if self._where else profile
        self._intervals.append(_Interval(without_addresses(profile), before, self._counted))
        self._profile = merge(each.profile for each in self._intervals)

    def toggle_pause(self) -> None:
        if not self.profiler.pause():
            self._recording.cut()  # so that the pause is not counted in the next interval
            self._counted = self._statistics()
            self.profiler.resume()

    def next_label(self) -> None:
        found = self._profile.label_keys() if self._profile else set()
        keys = [[], *([key] for key in sorted(found, key=lambda key: (key != "endpoint", key.endswith("_id"), key)))]
        self.by = keys[(keys.index(self.by) + 1) % len(keys)] if self.by in keys else []

    def _shown(self, profile: ProfileData) -> ProfileData:
        return profile if WAITS_FOR in (*self.by, *self._where.choices) else without_idle(profile)

    def header(self) -> list[str]:
        title = f"Process {self.profiler.pid}" + "  PAUSED" * self.profiler.is_paused
        if not (profile := self._profile):
            return [title, "Sampling..."]
        span = sum(each.profile.duration for each in self._intervals) or 1
        changes = ([after - before for before, after in zip(*each[1:], strict=True)] for each in self._intervals)
        counts = Statistics._make(map(sum, zip(*changes, strict=True)))
        gil = f"GIL held {share(counts.gil_ticks, counts.ticks)}"
        findings, unit = Findings(self._shown(profile)), profile.value_types[profile.main].unit
        idle = idle_lines(profile.total(), findings.total, unit, "Group by waits_for to see it")
        return [
            f"{title}  {quantity_of(profile)} {share(profile.total(), span)} of the last {span / 1e9:.0f} s  {gil}",
            f"{counts.taken} samples, {counts.dropped} dropped  "
            f"Our overhead: CPU {share(counts.cpu, span)}, target held {counts.held / span:.2%}",
            *[f"Only samples with {self._where}" + (": there are none" if not profile.totals else "")]
            * bool(self._where),
            *idle,
            *lines_of(findings, profile),
            *([all_idle(profile)] if idle and not findings.stacks else []),
        ]

    def rows(self, room: int, width: int) -> Iterator[tuple[str, ...]]:
        """Yields about `room` rows, divided among the groups by their time. A group's own row has no self time.

        `width` is the room for a function's name.
        """
        if not self._profile:
            return
        profile = self._shown(self._profile)
        whole, unit = profile.total(), profile.value_types[profile.main].unit
        focus, shown = self._focus, without_libraries(profile) if self.is_folded else profile
        every = Analysis(shown, self.is_folded, focus).groups(self.by)
        roles, by_total = Shape(self.by, focus=focus).roles, self.by_total or bool(focus)
        least = 1 + 2 * len(roles)
        groups = [item for item in every.items() if has_rows(item[1], focus)][: max(room // least, 1)]
        if focus and whole and not groups:
            yield "", "", "", f"No sample has the function {shortened(focus.text, width)}", ""
        spare = room - least * len(groups)
        for label, group in groups:
            if self.by:
                yield "", share(group.total, whole), amount(group.total, unit), group_name(self.by, label), ""
            limit = max(least - 1 + int(spare * group.total / (whole or 1)), 1) if self.by else room
            for role in roles:
                indent = "  " * bool(self.by) + f"{HEADINGS[role]} " * bool(role)
                for function, times in ranked(group, by_total, role, focus)[: max(limit // len(roles), 1)]:
                    if times[by_total]:
                        shares = " " if role else share(times.own, whole), share(times.total, whole)
                        name = indent + bare_name_of(function, width - len(indent))
                        yield *shares, amount(times[by_total], unit), name, place_of(function)


def print_plain(view: View, interval: float, endings: list[int]) -> None:
    printed = float("inf")
    while not endings:
        due = time.monotonic() + interval
        while not (ended := view.profiler.wait(min(due - time.monotonic(), 0.2))) and not endings:
            if time.monotonic() >= due:
                break
        if ended and 0 < time.monotonic() - printed < interval / 4:  # the last table showed nearly all of this
            return
        view.advance()
        printed = time.monotonic()
        rows = [_COLUMNS, *view.rows(_PLAIN_ROWS, _PLAIN_WIDTH)]
        width = max(_LEAST_COLUMN, *(len(name) for own, _, _, name, _ in rows if own))
        lines = [
            f"{own:>7} {total:>7} {spent:>9}  {name:<{width}}  {file}".rstrip()
            for own, total, spent, name, file in rows
        ]
        print("\n".join([*view.header(), *(lines if rows[1:] else []), ""]), flush=True)
        if ended:
            return


def show_live(view: View, interval: float, endings: list[int], warnings: deque[str]) -> None:
    from rich.console import Group
    from rich.table import Table
    from rich.text import Text

    from stillframe.sampler.cli.display.terminal import CLOSED, Terminal

    def screen(height: int, width: int) -> Group:
        table = Table(box=None, expand=True, header_style="reverse", pad_edge=False)
        marks = "*" * (not view.by_total), "*" * view.by_total, "", "", ""
        for heading, mark, ratio in zip(_COLUMNS, marks, (None, None, None, 3, 2), strict=True):
            justify = "left" if ratio else "right"
            table.add_column(mark + heading, justify=justify, ratio=ratio, width=None if ratio else 8, no_wrap=True)  # type: ignore[arg-type]
        by = shortened(", ".join(view.by) or "none", 30)
        keys = f"s self  t total  a application  g group by label ({by})  p pause  q quit"
        lines = [*view.header(), keys, *[f"warning: {shortened(text, 500)}" for text in [*warnings][-1:]]]
        name_width = max((width - _FIXED_WIDTH) * 3 // 5 - 2, _LEAST_COLUMN // 4)
        for row in view.rows(height - len(lines) - 1, name_width):
            table.add_row(*map(Text, row), style=None if row[0] else "bold")
        return Group(*(Text(line, no_wrap=True, overflow="ellipsis") for line in lines), table)

    with Terminal() as terminal:
        due = time.monotonic() + min(interval, 0.5)
        while not endings and view.profiler.is_active:
            terminal.show(screen(terminal.console.height, terminal.console.width))
            for key in terminal.keys(due - time.monotonic()).lower():
                if key in ("q", CLOSED):
                    return
                if key in "st":
                    view.by_total = key == "t"
                elif key in "p ":
                    view.toggle_pause()
                elif key == "a":
                    view.is_folded = not view.is_folded
                elif key == "g":
                    view.next_label()
            if time.monotonic() >= due:
                due = time.monotonic() + interval
                if not view.profiler.is_paused:
                    view.advance()
