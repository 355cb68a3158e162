"""`stillframe report`"""

import json
from argparse import Namespace
from collections.abc import Iterator

from sampler.analysis import Analysis, Group, ranked
from sampler.cli.inputs import load_all, narrowed, require_store
from sampler.cli.listing import headline, listing
from sampler.cli.tables import share
from sampler.cli.writing import write_all
from sampler.model import ProfileData
from sampler.output import Output
from sampler.text import printable


def run(arguments: Namespace) -> int:
    outputs = [*map(Output, arguments.outputs)]
    require_store(arguments.files, arguments)
    everything = load_all(arguments.files, arguments)
    (profile,) = narrowed([everything], arguments)
    if not write_all(profile, outputs, arguments.root_labels):
        return 1
    groups = Analysis(profile, arguments.lines).groups(arguments.by)
    if arguments.json:
        print(json.dumps(_as_json(profile, groups, arguments)))
    else:
        of_all = f", {share(profile.total(), everything.total())} of all" * bool(arguments.where)
        head = [headline(profile) + of_all, *(f"  {printable(line)}" for line in profile.caveats())]
        rows = {None: 8 if arguments.by else 25, 0: None}.get(arguments.limit, arguments.limit)
        table = listing(profile, groups, arguments.by, rows, arguments.sort == "total", "--limit 0 shows all")
        print("\n".join([*head, *table]))
    return 0


def _as_json(profile: ProfileData, groups: dict[str | None, Group], arguments: Namespace) -> dict[str, object]:
    def functions(group: Group) -> Iterator[dict[str, object]]:
        for (name, file, line), (own, total) in ranked(group, arguments.sort == "total")[: arguments.limit or None]:
            yield {
                "function": name,
                "file": file,
                **({} if line is None else {"line": line}),
                "self": own,
                "total": total,
            }

    name, unit = profile.value_types[profile.main]
    described = [
        {"label": label, "total": each.total, "functions": [*functions(each)]} for label, each in groups.items()
    ]
    return {"type": name, "unit": unit, "total": profile.total(), "groups": described}
