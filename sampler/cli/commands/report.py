"""`stillframe report`: prints the time per function in stored profiles, or converts them."""

import json
from argparse import Namespace

from stillframe.sampler.cli.display import console
from stillframe.sampler.cli.display.findings import lines_of
from stillframe.sampler.cli.display.listing import as_json, headline, listing
from stillframe.sampler.cli.display.tables import share
from stillframe.sampler.cli.steps.inputs import gathering_of, inputs_of, warn_of_missing_labels
from stillframe.sampler.cli.steps.outputs import write_all
from stillframe.sampler.formats.output import Output
from stillframe.sampler.model.analysis import Analysis, Group, add_up
from stillframe.sampler.model.comments import caveats_of
from stillframe.sampler.model.findings import Findings
from stillframe.sampler.model.text import printable


def run(arguments: Namespace) -> int:
    outputs = [*map(Output, arguments.outputs)]
    inputs, writes = inputs_of(arguments.files, arguments), bool(outputs)
    gathering = gathering_of(inputs, arguments, lambda _: writes, arguments.lines or writes, may_thin=not writes)
    groups: dict[str | None, Group] = {}
    findings = Findings()
    for profile in [gathering.whole()] if writes else gathering.pieces():
        add_up(groups, Analysis(profile, arguments.lines).groups(arguments.by).items())
        findings.add(profile)
    groups = dict(sorted(groups.items(), key=lambda item: -item[1].total))
    if inputs[1:] and profile.is_live:
        console.warn(
            "what is live in each is added up, which is right only for different processes. `diff` compares two."
        )
    warn_of_missing_labels([gathering], arguments)
    if not write_all(profile, outputs, arguments):
        return 1
    total = sum(each.total for each in groups.values())
    if arguments.json:
        print(json.dumps(as_json(profile, groups, arguments.limit or None, arguments.sort == "total")))
    else:
        of_all = f", {share(total, gathering.sieve.sums[profile.value_types[profile.main].name])} of all"
        head = headline(profile, total) + of_all * bool(arguments.where)
        rows = {None: 8 if arguments.by else 25, 0: None}.get(arguments.limit, arguments.limit)
        table = listing(profile, groups, arguments.by, rows, arguments.sort == "total", "--limit 0 shows all")
        notes = *caveats_of(profile.facts), *lines_of(findings, profile)
        print("\n".join([head, *(f"  {printable(line)}" for line in notes), *table]))
    return 0
