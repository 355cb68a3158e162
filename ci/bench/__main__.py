"""Runs stillframe and its peers on the same targets, interleaved, and prints Markdown. See docs/performance.md."""

import argparse
import re
from pathlib import Path

from ci.bench import agent, chart, dumps, heap, holders, peers, ratios, shares, store, strings, views

OTHERS = {
    "shares": shares.report,
    "dump": dumps.report,
    "agent": agent.report,
    "soak": agent.report_soak,
    "heap": heap.report,
    "holders": holders.report,
    "strings": strings.report,
    "store": store.report,
    "console": store.report_console,
    "views": views.report,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="ci/benchmark", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--case", choices=[*peers.CASES, *OTHERS], action="append")
    parser.add_argument("--only", default="", metavar="REGEX", help="of the profilers' names")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the case `django`")
    arguments = parser.parse_args()
    wanted, measured = arguments.case or [*peers.CASES, *OTHERS], {}
    for name in filter(peers.CASES.__contains__, wanted):
        case = peers.CASES[name]
        chosen = [each for each in case.profilers if re.search(arguments.only, f"{each.name} {each.python}")]
        measured[name] = peers.run(case._replace(profilers=chosen), arguments.rounds, arguments.seconds)
    ratios.report(measured)
    if arguments.chart and "django" in measured:
        chart.draw(peers.CASES["django"].title, measured["django"], arguments.chart)
    for name in filter(OTHERS.__contains__, wanted):
        OTHERS[name](arguments.rounds, arguments.seconds)


main()
