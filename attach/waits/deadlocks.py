"""Finds the threads that wait for each other."""

from collections.abc import Mapping


def cycles(blockers: Mapping[int, int]) -> list[list[int]]:
    """`blockers` has the thread that each thread waits for. A cycle is in that order, from its lowest id."""
    found, reached_from = [], {}
    for start in blockers:
        path, tid = [], start
        while tid in blockers and tid not in reached_from:
            reached_from[tid] = start
            path.append(tid)
            tid = blockers[tid]
        if path and reached_from.get(tid) == start:
            cycle = path[path.index(tid) :]
            first = cycle.index(min(cycle))
            found.append(cycle[first:] + cycle[:first])
    return sorted(found)
