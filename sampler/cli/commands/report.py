"""`stillframe report`: prints the time per function or per request in stored profiles, or converts them."""

import json
from argparse import Namespace
from typing import Any

from stillframe.sampler.cli.display import console, holders, requests
from stillframe.sampler.cli.display.findings import lines_of
from stillframe.sampler.cli.display.hints import folding_step
from stillframe.sampler.cli.display.listing import as_json, headline, listing
from stillframe.sampler.cli.display.tables import Shape, share
from stillframe.sampler.cli.display.waits import AWAIT_IS_MISSING, WAITS_ARE_MISSING, all_idle, idle_lines
from stillframe.sampler.cli.steps.inputs import gathering_of, inputs_of, names_idle, warn_of_missing_labels
from stillframe.sampler.cli.steps.narrowing import check_found, folded
from stillframe.sampler.cli.steps.outputs import write_all
from stillframe.sampler.cli.steps.requests import read_requests
from stillframe.sampler.formats.output import Output
from stillframe.sampler.model.analysis import Analysis, Group, add_up, largest_first
from stillframe.sampler.model.comments import caveats_of
from stillframe.sampler.model.data import Values
from stillframe.sampler.model.findings import Findings
from stillframe.sampler.model.holders import grouped_holders, is_holders
from stillframe.sampler.model.idle import WAITS_FOR, without_idle
from stillframe.sampler.model.text import printable

_REQUESTS = 10
_ROWS = 25, 8, 3  # with no --by, with one, and with more
_ALL = "--limit 0 shows all"


def run(arguments: Namespace) -> int:
    return _of_requests(arguments) if arguments.requests else _of_functions(arguments)


def _of_functions(arguments: Namespace) -> int:
    outputs = [*map(Output, arguments.outputs)]
    inputs, writes = inputs_of(arguments.files, arguments), bool(outputs)
    hides_idle = not (arguments.json or names_idle(arguments))
    keys = (WAITS_FOR, "state") if hides_idle else ()
    has_lines = arguments.lines or arguments.app
    gathering = gathering_of(inputs, arguments, lambda key: writes or key in keys, has_lines or writes, not writes)
    groups: dict[Values, Group] = {}
    findings, total = Findings(), 0
    for profile in [gathering.whole()] if writes else gathering.pieces():
        shown = without_idle(profile) if hides_idle else profile
        add_up(groups, Analysis(folded(shown, arguments.app), has_lines, arguments.focus).groups(arguments.by).items())
        findings.add(shown)
        total += profile.total()
    groups = largest_first(groups)
    if inputs[1:] and profile.is_live:
        console.warn(
            "what is live in each is added up, which is right only for different processes. `diff` compares two."
        )
    warn_of_missing_labels([gathering], arguments)
    check_found((each for group in groups.values() for each in group.functions), arguments.app, arguments.focus)
    if not write_all(folded(profile, arguments.app and writes), outputs, arguments):
        return 1
    held = grouped_holders(profile, arguments.by) if is_holders(profile) else None
    shape = Shape(arguments.by, arguments.sort == "total", arguments.focus)
    if arguments.json:
        whole: Any = as_json(profile, groups, shape, arguments.limit or None)
        for values, group in zip(groups, whole["groups"], strict=True) if held is not None else ():
            group["holders"] = holders.as_json((held or {}).get(values, ()), arguments.limit or None)
        print(json.dumps(whole))
        return 0
    name, unit = profile.value_types[profile.main]
    head = headline(profile, total) + f", {share(total, gathering.sieve.sums[name])} of all" * bool(arguments.where)
    rows = _ROWS[min(len(shape.by), 2)] if arguments.limit is None else arguments.limit or None
    if held and not (arguments.sort or arguments.lines or shape.focus):
        table = [*holders.table(profile, held, shape.by, rows, _ALL)]
    else:
        is_plain = not (arguments.app or shape.focus or held)
        table = [*listing(profile, groups, shape, rows, _ALL), *(folding_step(groups.values()) if is_plain else ())]
    idle = idle_lines(total, findings.total, unit, "--by waits_for shows it")
    if idle and not findings.stacks:
        table = ["", all_idle(profile)]
    _print(head, [*caveats_of(profile.facts), *idle, *lines_of(findings, profile)], table)
    return 0


def _of_requests(arguments: Namespace) -> int:
    rows = (None if arguments.json else _REQUESTS) if arguments.limit is None else arguments.limit or None
    found = read_requests(arguments, rows)
    profile, lacks = found.head, [AWAIT_IS_MISSING] * found.lacks_awaits + [WAITS_ARE_MISSING] * found.lacks_waits
    name, unit = profile.value_types[profile.main]
    if arguments.json:
        for line in lacks:
            console.warn(line)
        head = {
            "type": name,
            "unit": unit,
            "by": found.keys[-1],
            "total": found.total,
            "idle": found.total - found.rest,
        }
        body = {"lacks_awaits": found.lacks_awaits, "requests": requests.as_json(found.splits, found.keys, rows)}
        print(json.dumps(head | body | ({"facts": facts} if (facts := profile.facts.as_json()) else {})))
        return 0
    of_all = f", {share(found.total, found.unfiltered)} of all" * bool(arguments.where)
    notes = [*caveats_of(profile.facts), *idle_lines(found.total, found.rest, unit), *lacks]
    is_idle = found.rest == 0 < found.total
    body_lines = ["", all_idle(profile)] if is_idle else [*requests.as_text(found.splits, found.keys, rows, unit)]
    _print(headline(profile, found.total) + of_all, notes, body_lines)
    return 0


def _print(head: str, notes: list[str], body: list[str]) -> None:
    print("\n".join([head, *(f"  {printable(line)}" for line in notes), *body]))
