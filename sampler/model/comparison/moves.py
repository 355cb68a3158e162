"""Code that only moved between two releases: files to another directory, and lines within a file."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from itertools import takewhile

from stillframe.sampler.model.comparison.noise import NOISE
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.native import NOWHERE
from stillframe.sampler.model.transform import Place

_MAX_NAMESAKES = 1000  # the most files of one base name that a path is compared with
_MAX_PAIRS = 40_000  # a function with more pairs of old and new lines is too slow to align

_Line = Counter[str]  # a line's amount, by the function that it called; its self amount is under ""
_Lines = dict[int, _Line]


def moved_files(old: set[str], new: set[str]) -> dict[str, str]:
    """A new release often lives in another directory. Paths that only one side has are paired by how they end."""
    by_name = defaultdict(list)
    for path in new - old:
        by_name[os.path.basename(path)].append(path)
    moved = {}
    for path in old - new:
        likeness = {other: _common_end(path, other) for other in by_name[os.path.basename(path)][:_MAX_NAMESAKES]}
        most = max(likeness.values(), default=0)
        best = [other for other in likeness if likeness[other] == most]
        if len(best) == 1 and (most > 1 or not path.endswith("__init__.py")):
            moved[path] = best[0]
    return moved


def _common_end(path: str, other: str) -> int:
    pairs = zip(reversed(path.split("/")), reversed(other.split("/")), strict=False)
    return len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])


def mover(before: ProfileData, after: ProfileData, scale: float, sample_weight: float) -> Callable[[Place], Place]:
    """Returns a function that maps a location in `before` to the file and line that it has in `after`."""
    files = moved_files(*({each.strings[location.file] for location in each.locations} for each in (before, after)))
    (old, old_starts), (new, new_starts) = _functions(before, scale, files), _functions(after, 1, {})
    lines: dict[tuple[str, str], dict[int, int]] = {}
    for function in old.keys() & new.keys():
        starts = old_starts[function], new_starts[function]
        shift = min(starts[1]) - min(starts[0]) if all(len(each) == 1 and min(each) for each in starts) else 0
        lines[function] = _moved_lines(old[function], new[function], shift, NOISE**2 * sample_weight)

    def move(place: Place) -> Place:
        name, file, line, _, native = place
        file = files.get(file, file)
        return name, file, lines.get((name, file), {}).get(line, line), 0, native and NOWHERE

    return move


def _functions(
    profile: ProfileData, scale: float, files: Mapping[str, str]
) -> tuple[dict[tuple[str, str], _Lines], dict[tuple[str, str], set[int]]]:
    """Two maps by name and file: to the function's lines, and to the first lines of all functions with that name."""
    strings, amounts = profile.strings, [0.0] * len(profile.stacks)
    lines: defaultdict[tuple[str, str], _Lines] = defaultdict(lambda: defaultdict(Counter))
    starts: defaultdict[tuple[str, str], set[int]] = defaultdict(set)

    def count(stack: int, callee: str, amount: float) -> None:
        name, file, line, first_line, _ = profile.locations[profile.stacks[stack][1]]
        function = strings[name], files.get(strings[file], strings[file])
        if line and amount > 0:
            lines[function][line][callee] += amount  # type: ignore[assignment]
            starts[function].add(first_line)

    for (stack, _), values in profile.totals.items():
        amounts[stack] += scale * values[profile.main]
        count(stack, "", scale * values[profile.main])
    for stack in range(len(amounts) - 1, 0, -1):
        caller, location = profile.stacks[stack]
        amounts[caller] += amounts[stack]
        count(caller, strings[profile.locations[location].function], amounts[stack])
    return lines, starts


def _moved_lines(old: _Lines, new: _Lines, shift: int, noise: float) -> dict[int, int]:
    """Maps old lines to new ones. Most move with their function's first line, but not a module's, or any below an edit.

    Those are recognized by work that has vanished from one line altogether, while other work has appeared on another.
    """
    moved = {line: line + shift for line in old}
    shifted = {moved[line]: each for line, each in old.items()}
    if (
        len(old) * len(new) > _MAX_PAIRS
        or min(_largest_unmatched(shifted, new), _largest_unmatched(new, shifted)) < noise
    ):
        return moved
    pairs, whole = _aligned(old, new), min(sum(each.total() for each in side.values()) for side in (old, new))
    left, left_aligned = (
        whole - sum(_overlap(old[line], new.get(to)) for line, to in each.items()) for each in (moved, pairs)
    )
    if 2 * left_aligned > left:
        return moved
    for line in sorted(old):
        shift = pairs.get(line, line + shift) - line
        moved[line] = line + shift
    return moved


def _largest_unmatched(lines: _Lines, others: _Lines) -> float:
    amounts = (
        amount for line, each in lines.items() for key, amount in each.items() if key not in others.get(line, ())
    )
    return max(amounts, default=0)


def _overlap(line: _Line, other: _Line | None) -> float:
    return sum(min(amount, other[callee]) for callee, amount in line.items()) if other else 0


def _aligned(old: _Lines, new: _Lines) -> dict[int, int]:
    """Pairs old lines with new ones, keeping their order, so that the pairs have the most work in common."""
    befores, afters = sorted(old), sorted(new)
    best = [[0.0] * (len(afters) + 1) for _ in range(len(befores) + 1)]
    for row, line in enumerate(befores):
        for column, other in enumerate(afters):
            paired = best[row][column] + _overlap(old[line], new[other])
            best[row + 1][column + 1] = max(paired, best[row][column + 1], best[row + 1][column])
    pairs, row, column = {}, len(befores), len(afters)
    while row and column:
        if best[row][column] == best[row - 1][column]:
            row -= 1
        elif best[row][column] == best[row][column - 1]:
            column -= 1
        else:
            row, column = row - 1, column - 1
            pairs[befores[row]] = afters[column]
    return pairs
