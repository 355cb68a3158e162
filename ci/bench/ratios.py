"""Our figures over the peers'. The host's speed drifts, so each ratio is taken within one round."""

import statistics
from collections.abc import Iterator

from ci.bench.applications import APPLICATIONS
from ci.bench.peers import CASES, Results
from ci.bench.sampling import DEFAULT_RATE, Result, Workload
from ci.bench.tables import print_table, spread

_OURS = "stillframe"
_WORDS = {"cpu": "CPU", "lost": "lost time", "hold": "median hold"}
_Key = tuple[str, str]
_RATIOS: list[tuple[str, str, _Key, _Key]] = [
    ("django", "cpu", (_OURS, "3.15"), ("CPython", "3.15")),
    ("django", "cpu", (_OURS, "3.13"), ("Austin", "3.13")),
    ("django", "cpu", (_OURS, "3.11"), (_OURS, "3.13")),
    *(("django", "lost", (_OURS, python), ("py-spy", python)) for python in ("3.11", "3.13")),
    *(
        (name, "hold", (_OURS, python), ("the floor", python))
        for name in APPLICATIONS
        for python in ("3.11", "3.13", "3.15")
    ),
    *(("native", what, (f"{_OURS} --native", "3.12"), ("py-spy --native", "3.12")) for what in ("cpu", "lost")),
    *(("busy", what, (_OURS, "3.15"), ("CPython --blocking", "3.15")) for what in ("cpu", "lost")),
    ("busy", "cpu", (f"{_OURS} --nonblocking", "3.13"), ("Austin", "3.13")),
]


def _counts(ours: Result, case: str) -> bool:
    """A round in which we left work undone proves nothing."""
    rate = target.rate if isinstance(target := CASES[case].target, Workload) else DEFAULT_RATE
    return ours.rate >= 0.95 * rate and ours.dropped < 1 and ours.right >= 99


def _against_the_best_peer(measured: dict[str, Results]) -> Iterator[tuple[str, str, _Key, _Key]]:
    for case in {"parked", "wall"} & set(measured):
        peers = {key: each for key, each in measured[case].items() if key[0] not in (_OURS, "the floor") and all(each)}
        if peers:
            best = min(peers, key=lambda key: statistics.median(each.cpu for each in peers[key]))
            yield case, "cpu", (_OURS, "3.15"), best


def report(measured: dict[str, Results]) -> None:
    rows = []
    for case, what, ours, theirs in [*_RATIOS, *_against_the_best_peer(measured)]:
        rounds = [*zip(*(measured.get(case, {}).get(key, ()) for key in (ours, theirs)), strict=False)]
        pairs = [(getattr(a, what), getattr(b, what)) for a, b in rounds if a and b and _counts(a, case)]
        if rounds:
            ratios = [a / b for a, b in pairs if b > 0]
            names = f"{_WORDS[what]}: {' on '.join(ours)} ÷ {' on '.join(theirs)}"
            rows.append((case, names, spread(ratios, 3) if ratios else "", f"{len(ratios)} of {len(rounds)}"))
    if rows:
        print_table("Ratios", ("case", "ratio", "measured", "rounds that count"), rows)
