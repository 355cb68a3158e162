"""The benchmark's output: Markdown tables."""

import statistics
from collections.abc import Iterable, Sequence


def spread(values: Sequence[float], digits: int = 1) -> str:
    """The median, and the range."""
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def print_table(title: str, headings: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
