"""Draws the profilers' CPU and the target's lost time as bars."""

from html import escape
from pathlib import Path

from ci.bench.peers import Results, median_of

_NAMES, _PANEL, _ROW = 170, 330, 20
_PANELS = ("cpu", "its own CPU, % of a core"), ("lost", "the target's time lost, %")


def draw(title: str, results: Results, path: Path) -> None:
    parts, y = [], _ROW // 2
    keys = [key for key, rounds in results.items() if any(rounds)]
    longest = max(median_of(results, key, what) for key in keys for what, _ in _PANELS)

    def text(x: float, words: str, more: str = "") -> None:
        parts.append(f'<text x="{x:.0f}" y="{y + 14}" {more}>{escape(words)}</text>')

    text(8, title, 'font-weight="bold"')
    for python in dict.fromkeys(python for _, python in keys):
        y += _ROW + 8
        text(8, f"Python {python}", 'font-weight="bold"')
        for at, (_, heading) in enumerate(_PANELS):
            text(_NAMES + at * _PANEL, heading, 'fill="#5d6675"')
        for name in (name for name, target in keys if target == python):
            y += _ROW
            text(_NAMES - 8, name, 'text-anchor="end"')
            colour = "#e8833a" if name.startswith("stillframe") else "#c4c9d2" if "floor" in name else "#6f93c8"
            for at, (what, _) in enumerate(_PANELS):
                value, left = max(median_of(results, (name, python), what), 0), _NAMES + at * _PANEL
                width = value / longest * (_PANEL - 45)
                parts.append(f'<rect x="{left}" y="{y + 2}" width="{width:.1f}" height="{_ROW - 4}" fill="{colour}"/>')
                text(left + width + 5, f"{value:.1f}")
    y += _ROW + 4
    size = f'width="{_NAMES + len(_PANELS) * _PANEL}" height="{y + 6}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#1b1f27">'
    path.write_text("\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"]))
