"""stillframe beside its peers and the floor, interleaved, and the ratios that it is held to."""

import statistics
from collections.abc import Iterator
from typing import NamedTuple

from ci.bench.profilers import Profiler, austin, cpython, floor, py_spy, stillframe
from ci.bench.sampling import Result, Workload, measure
from ci.bench.tables import print_table, spread

Results = dict[tuple[str, str], list[Result]]  # by profiler and target
_OURS, _BEST = [stillframe("3.15")], [cpython(), austin("3.13")]
_PEERS = [cpython("--blocking"), py_spy("3.13"), py_spy("3.13", "--nonblocking"), *_BEST]


class Case(NamedTuple):
    title: str
    workload: Workload
    profilers: list[Profiler]


CASES = {
    "busy": Case(
        "1,000 Hz, one busy thread",
        Workload(1000),
        [
            *map(stillframe, ("3.15", "3.13", "3.11")),
            stillframe("3.13", "--nonblocking"),
            *_PEERS,
            floor(True),
            floor(False),
        ],
    ),
    "parked": Case("100 Hz, and 200 parked threads", Workload(100, parked=200), [*_OURS, *_PEERS, floor(True)]),
    "wall": Case("The same in wall mode", Workload(100, parked=200, mode="wall"), [*_OURS, _PEERS[2], *_BEST]),
    "crowd": Case("100 Hz, and 2,000 parked threads", Workload(100, parked=2000), [*_OURS, *_BEST]),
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
    results: Results = {(each.name, each.python): [] for each in case.profilers}
    for _ in range(rounds):
        for each in case.profilers:
            results[each.name, each.python] += filter(None, [measure(each, case.workload, seconds)])
    headings = (
        "profiler",
        "target",
        "CPU, %",
        "with start and end",
        "time lost, %",
        "rate, Hz",
        "hold, µs",
        "99th",
        "memory, MB",
    )
    print_table(case.title, headings, ((*key, *_cells(each)) for key, each in results.items()))
    return results


def _cells(results: list[Result]) -> list[str]:
    if not results:
        return ["cannot read it", *[""] * 6]
    cpu, whole, memory, rate = zip(*(each.cost for each in results), strict=True)
    _, lost, hold, long_hold = zip(*results, strict=True)
    wholes = [f"{round(statistics.median(each)) or ''}" for each in (rate, hold, long_hold, memory)]
    return [spread(cpu), f"{statistics.median(whole):.1f}", spread(lost), *wholes]


def median_of(results: Results, name: str, what: str) -> float:
    """On the first target that this profiler was run on."""
    rounds = next(each for (profiler, _), each in results.items() if profiler == name)
    return statistics.median(getattr(each if what == "lost" else each.cost, what) for each in rounds)


def ratios(measured: dict[str, Results]) -> Iterator[tuple[str, str, str, str]]:
    """What is compared, the figure, what it must reach, and what it aims for."""

    def best_peer(results: Results) -> float:
        peers = [
            name for (name, _), each in results.items() if each and not name.startswith(("stillframe", "the floor"))
        ]
        return min(median_of(results, name, "cpu") for name in peers)

    if busy := measured.get("busy"):
        for text, ours, peer, least, what in (
            ("1,000 Hz: CPU", "stillframe", "CPython --blocking", "the floor", "cpu"),
            ("1,000 Hz: time lost", "stillframe", "CPython --blocking", "the floor", "lost"),
            ("1,000 Hz, `--nonblocking`: CPU", "stillframe --nonblocking", "Austin", "the floor, no stop", "cpu"),
        ):
            own, theirs, bare = (median_of(busy, name, what) for name in (ours, peer, least))
            yield (
                text,
                f"{own / theirs:.2f} of {peer}; {own / bare:.2f} of {least}",
                "0.6 of that peer",
                "1.25 of the floor",
            )
        yield "peak memory of `record`", f"{median_of(busy, 'stillframe', 'memory'):.0f} MB", "40 MB", "25 MB"
    for name, text, must, aim in ("parked", "200 parked: CPU", 20, 40), ("wall", "200 parked, wall mode: CPU", 10, 20):
        if results := measured.get(name):
            yield (
                text,
                f"1/{best_peer(results) / median_of(results, 'stillframe', 'cpu'):.0f} of the best peer's",
                f"1/{must}",
                f"1/{aim}",
            )
    if parked := measured.get("parked"):
        yield "200 parked: time lost", f"{median_of(parked, 'stillframe', 'lost'):.1f}%", "1%", "0.5%"
