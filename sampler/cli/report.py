"""`stillframe report`"""

import json
from argparse import Namespace
from collections.abc import Iterator

from sampler.analysis import Analysis, Group, ranked
from sampler.cli.inputs import load_all, narrowed, require_store
from sampler.cli.tables import amount, group_name, kind_of, name_of, share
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
        print("\n".join(_as_text(profile, of_all, groups, arguments)))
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


def _as_text(profile: ProfileData, of_all: str, groups: dict[str | None, Group], arguments: Namespace) -> Iterator[str]:
    unit, total = profile.value_types[profile.main].unit, profile.total()
    over = f" over {amount(profile.duration, 'nanoseconds')}" * bool(profile.duration)
    yield f"{amount(total, unit)} {'of ' * (unit != 'count')}{kind_of(profile)}{over}{of_all}"
    yield from (f"  {printable(line)}" for line in profile.caveats())
    rows = {None: 8 if arguments.by else 25, 0: None}.get(arguments.limit, arguments.limit)
    shown = [*groups.items()][: rows and max(rows, 20)]
    for label, group in shown:
        if arguments.by:
            yield f"\n{group_name(arguments.by, label)}: {amount(group.total, unit)}, {share(group.total, total)}"
        if group.functions:
            yield "\n" * (not arguments.by) + f"{'self':>17} {'total':>17}  function"
        for function, times in ranked(group, arguments.sort == "total")[:rows]:
            cells = (f"{amount(each, unit):>10} {share(each, group.total):>6}" for each in times)
            yield f"{' '.join(cells)}  {name_of(function)}"
    if len(shown) < len(groups) or any(len(group.functions) > (rows or 1 << 62) for _, group in shown):
        more = f"{len(groups) - len(shown)} more groups" if len(shown) < len(groups) else "more functions"
        yield f"\nThere are {more}: --limit 0 shows all."
