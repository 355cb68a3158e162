"""stillframe beside its peers and the floor, interleaved."""

import statistics
import sys
from collections import defaultdict
from typing import NamedTuple

from ci.bench.applications import APPLICATIONS, NUMPY, Application
from ci.bench.profilers import Profiler, austin, cpython, floor, py_spy, stillframe
from ci.bench.sampling import Result, Workload, baseline_of, on_application, on_workload
from ci.bench.tables import print_table, spread

Results = dict[tuple[str, str], list[Result | None]]  # by profiler and target, one for each round
_OURS, _BEST = [stillframe("3.15")], [cpython(), austin("3.13")]
_PEERS = [cpython("--blocking"), py_spy("3.13"), py_spy("3.13", "--nonblocking"), *_BEST]
_ON_APPLICATIONS = [
    *(make(python) for python in ("3.11", "3.13") for make in (stillframe, py_spy, austin, floor)),
    *(stillframe("3.15"), cpython(), cpython("--blocking"), floor("3.15")),
]


class Case(NamedTuple):
    title: str
    target: Workload | Application
    profilers: list[Profiler]


CASES = {
    **{name: Case(f"100 Hz, {each.title}", each, _ON_APPLICATIONS) for name, each in APPLICATIONS.items()},
    "native": Case(
        f"100 Hz with native frames, {NUMPY.title}",
        NUMPY,
        [stillframe("3.12", "--native"), py_spy("3.12", "--native"), stillframe("3.12"), floor("3.12")],
    ),
    "busy": Case(
        "1,000 Hz, one busy thread",
        Workload(1000),
        [
            *map(stillframe, ("3.15", "3.13", "3.11")),
            stillframe("3.13", "--nonblocking"),
            *_PEERS,
            floor("3.15"),
            floor("3.15", stops=False),
        ],
    ),
    "parked": Case("100 Hz, and 200 parked threads", Workload(100, parked=200), [*_OURS, *_PEERS, floor("3.15")]),
    "wall": Case("The same in wall mode", Workload(100, parked=200, mode="wall"), [*_OURS, _PEERS[2], *_BEST]),
    "crowd": Case("100 Hz, and 2,000 parked threads", Workload(100, parked=2000), [*_OURS, *_BEST]),
    **{
        name: Case(
            f"100 Hz, following descendants or not, beside {count:,} other processes",
            Workload(100, strangers=count),
            [*_OURS, stillframe("3.15", "--no-subprocesses")],
        )
        for name, count in (("alone", 0), ("strangers", 2000))
    },
    **{
        f"depth{n}": Case(f"100 Hz, {n:,} frames deep", Workload(100, n), [*_OURS, _PEERS[0], _BEST[1]])
        for n in (10, 100, 1000)
    },
    "free": Case(
        "100 Hz, four busy free-threaded threads",
        Workload(100, busy=4),
        [stillframe("3.14t"), py_spy("3.14t"), austin("3.14t")],
    ),
}


def run(case: Case, rounds: int, seconds: int) -> Results:
    results: Results = defaultdict(list)
    for number in range(rounds):
        print(f"{case.title}: round {number + 1} of {rounds}", file=sys.stderr)
        baselines = {}
        for each in case.profilers:
            if isinstance(case.target, Workload):
                result = on_workload(each, case.target, seconds)
            else:
                if each.python not in baselines:
                    baselines[each.python] = baseline_of(case.target, each.python, seconds)
                result = on_application(each, case.target, baselines[each.python], seconds)
            results[each.name, each.python].append(result)
    rows = ((*key, *_cells([*filter(None, each)])) for key, each in results.items())
    print_table(case.title, ("profiler", "target", *_HEADINGS), rows)
    for key, each in results.items():
        if shares := [result.complete for result in each if result and result.complete is not None]:
            print(f"\nComplete stacks of {' on '.join(key)}, in percent: {spread(shares)}")
    return results


_HEADINGS = (
    *("CPU, %", "with start and end", "lost, %", "hold, µs", "rate, Hz"),
    *("reads", "ranges", "KB", "memory, MB", "worst round: dropped, labels right, %"),
)


def _cells(results: list[Result]) -> list[str]:
    if not results:
        return ["cannot read it", *[""] * (len(_HEADINGS) - 1)]
    columns = dict(zip(Result._fields, zip(*results, strict=True), strict=True))
    middle = Result(**{name: statistics.median(each) for name, each in columns.items() if None not in each})
    return [
        spread(columns["cpu"], 2 if middle.cpu < 3 else 1),
        f"{middle.whole:.1f}",
        spread(columns["lost"], 2 if middle.lost < 3 else 1),
        f"{middle.hold:,.0f}, {middle.long_hold:,.0f}" if middle.hold else "",
        f"{middle.rate:,.0f}",
        f"{middle.reads:,.1f}" if middle.reads else "",  # py-spy is a static program, which preloads nothing
        *(f"{each:,.0f}" if each else "" for each in (middle.ranges, middle.kilobytes, middle.memory)),
        f"{max(columns['dropped']):.1f}, {min(columns['right']):.1f}",
    ]


def median_of(results: Results, key: tuple[str, str], what: str) -> float:
    return statistics.median(getattr(each, what) for each in results[key] if each)
