"""`stillframe diff`: shows what grew and what shrank between two profiles."""

import json
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.display.differences import as_json, as_text, excesses_of, remarks_of
from stillframe.sampler.cli.display.tables import MAX_GROUPS, Shape
from stillframe.sampler.cli.steps.inputs import gathering_of, sides_of, warn_of_missing_labels
from stillframe.sampler.cli.steps.narrowing import check_found, folded
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats.output import Output
from stillframe.sampler.model.comparison.changes import Comparison, Side
from stillframe.sampler.model.comparison.heading import Heading, side_to_fold
from stillframe.sampler.model.comparison.holders import HolderComparison
from stillframe.sampler.model.comparison.noise import are_one_heap
from stillframe.sampler.model.comparison.scaling import scaling_of
from stillframe.sampler.model.data import REQUEST_KEYS, ProfileData
from stillframe.sampler.model.holders import is_holders
from stillframe.sampler.model.merging import require_same_types
from stillframe.sampler.model.transform import without_native


def run(arguments: Namespace) -> int:
    output = Output(arguments.output) if arguments.output else None
    inputs, by = sides_of(arguments.before, arguments.after, arguments), arguments.by
    # No request is on both sides, so the page has no use for their ids.
    keeps = (lambda key: key not in REQUEST_KEYS) if output else (lambda key: False)
    gatherings = [gathering_of([each], arguments, keeps, has_lines=bool(output)) for each in inputs]
    shape = Shape(by, arguments.sort == "total", arguments.focus)
    pieces = ([each.whole()] if output else each.pieces() for each in gatherings)
    streams, flattened = _alike([(folded(piece, arguments.app) for piece in each) for each in pieces])
    sides, wholes = _read(streams, shape, is_whole=bool(output))
    before, after = heads = [each.head for each in sides]
    require_same_types(heads, names := [each.name for each in inputs])
    sums = [each.sieve.sums[after.value_types[after.main].name] for each in gatherings]
    scaling = scaling_of(before, after, (sums[0], sums[1]), arguments.scale)
    comparison: Comparison
    if is_holders(after):
        if shape.focus:
            raise ProfileError("holders are compared by their whole paths. Leave out --callers.")
        comparison, is_pair = HolderComparison(wholes[0], wholes[1], by, scaling.factor), False
    else:
        if is_pair := len(wholes) == 2 and scaling.factor == 1 and are_one_heap(*wholes):
            sides = [Side([one], by, other, shape.focus) for one, other in (wholes, wholes[::-1])]
        comparison = Comparison(sides[0], sides[1], scaling.factor)
    heading = Heading(names, heads, arguments.where, scaling, arguments.scale, is_pair, flattened, arguments.app)

    has_unknown_keys = warn_of_missing_labels(gatherings, arguments)
    check_found((each.function for each in comparison.overall.functions), arguments.app, shape.focus)
    if output:
        _draw(output, wholes, heading, comparison, by)
    if arguments.json:
        print(json.dumps(as_json(heading, comparison, shape)))
    else:
        print("\n".join(as_text(heading, comparison, shape, arguments.limit)), flush=True)
    return 0 if arguments.threshold is None else _judge(comparison, has_unknown_keys, by, arguments.threshold)


def _alike(sides: Sequence[Iterable[ProfileData]]) -> tuple[list[Iterator[ProfileData]], int | None]:
    """Returns the pieces, and the side whose native frames were left out of them."""
    rests = [*map(iter, sides)]
    firsts = [*map(next, rests)]
    streams: list[Iterator[ProfileData]] = [
        chain(iter([first]), rest) for first, rest in zip(firsts, rests, strict=True)
    ]
    if (side := side_to_fold(*firsts)) is None:
        return streams, None
    return [map(without_native, each) for each in streams], side


def _read(
    streams: Sequence[Iterable[ProfileData]], shape: Shape, is_whole: bool
) -> tuple[list[Side], list[ProfileData]]:
    """Returns both sides, and the profiles behind them if `is_whole` asks for those or they are of live things.
    Other profiles are read in pieces that are let go, to bound memory."""
    wholes = []

    def pieces(stream: Iterable[ProfileData]) -> Iterator[ProfileData]:
        for piece in stream:
            wholes.extend([piece] * (is_whole or piece.is_live))
            yield piece

    return [Side(pieces(each), shape.by, focus=shape.focus) for each in streams], wholes


def _draw(
    output: Output, wholes: list[ProfileData], heading: Heading, comparison: Comparison, by: Sequence[str]
) -> None:
    from stillframe.sampler.formats.html import encode_changes
    from stillframe.sampler.model.comparison.overlay import overlay

    both, changes = overlay(wholes[0], wholes[1], heading.scaling.factor, by)
    output.write_encoded(encode_changes(both, changes, [*heading.lines(), *remarks_of(comparison, by)]))
    console.say(f"Wrote {output.path}")


def _judge(comparison: Comparison, has_unknown_keys: bool, by: Sequence[str], threshold: float) -> int:
    """Returns the exit status for --threshold. A check that has looked at no samples must not pass."""
    total = comparison.overall.total
    if has_unknown_keys or not (total.before or total.after):
        what = "a label that no sample has" if has_unknown_keys else "profiles in which no sample was chosen"
        failures = [f"--threshold cannot judge {what}. Check --by and --where, and that both were recorded under load."]
    else:
        failures = [*excesses_of(comparison, by, threshold)]
    for failure in failures[:MAX_GROUPS]:
        console.error(failure)
    if not failures and total.before and total.noise > threshold * total.before:
        remedy = "" if isinstance(comparison, HolderComparison) else " Record for longer, or sample more often."
        console.warn(
            f"with so few samples, the total would have to grow by {total.noise / total.before:.0%} to stand out from "
            f"noise.{remedy}"
        )
    return int(bool(failures))
