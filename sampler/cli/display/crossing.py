"""The table of several --by: a column for each value of the last label, and a row for each of the others."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from stillframe.sampler.cli.display.tables import MAX_GROUPS
from stillframe.sampler.model.data import Values
from stillframe.sampler.model.text import elided
from stillframe.sampler.model.units import amount

_COLUMNS = 5
_HEAD, _CELL = 52, 20


def crossed(keys: Sequence[str], amounts: Mapping[Values, float], text: Callable[[list[Values]], str]) -> Iterator[str]:
    """The largest rows and columns come first. The lesser ones are added up, so that the table sums to the whole.
    `text` writes a cell from the groups that it covers."""
    amounts = {values: size for values, size in amounts.items() if size}
    if len(keys) < 2 or not amounts:
        return
    row_of = _names(amounts, lambda values: values[:-1], MAX_GROUPS, _HEAD)
    column_of = _names(amounts, lambda values: values[-1:], _COLUMNS, _CELL)
    cells: defaultdict[tuple[int, int], list[Values]] = defaultdict(list)
    rows, columns = ([*dict.fromkeys(each.values()), (-1, "all")] for each in (row_of, column_of))
    for values in amounts:
        for row in row_of[values[:-1]][0], -1:
            for column in column_of[values[-1:]][0], -1:
                cells[row, column].append(values)
    table = [[" \\ ".join(elided(key, _CELL) for key in keys), *(name for _, name in columns)]]
    for row, name in rows:
        table.append([name, *(text(cells[row, column]) if (row, column) in cells else "-" for column, _ in columns)])
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    yield ""
    for name, *figures in table:
        yield "  ".join([name.ljust(first), *map(str.rjust, figures, widths)])


def _names(
    amounts: Mapping[Values, float], part: Callable[[Values], Values], most: int, width: int
) -> dict[Values, tuple[int, str]]:
    """The place and the heading of each row, or of each column."""
    sizes: Counter[Values] = Counter()
    for values, size in amounts.items():
        sizes[part(values)] += round(size)
    rest = most, f"({len(sizes) - most} more)"
    return {
        values: (at, " \\ ".join("(none)" if each is None else elided(each, width) for each in values))
        if at < most or len(sizes) == most + 1
        else rest
        for at, (values, _) in enumerate(sizes.most_common())
    }


def crossed_sums(keys: Sequence[str], amounts: Mapping[Values, float], unit: str) -> Iterator[str]:
    return crossed(keys, amounts, lambda cell: amount(sum(map(amounts.__getitem__, cell)), unit))
