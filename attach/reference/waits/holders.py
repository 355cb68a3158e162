"""Says who is in a waiter's way, once every thread has been read."""

from collections.abc import Iterable

from stillframe.attach.reference.waits.sleepers import Status
from stillframe.attach.waits.found import Holder, Kind, Wait


class Holders:
    def __init__(self) -> None:
        self._by_mark: dict[int, list[Holder]] = {}
        self._pthreads: set[int] = set()

    def add(self, thread: Holder, pthread: int, held: Iterable[int]) -> None:
        """`held` has the addresses of its Locks and its GIL."""
        self._pthreads.add(pthread)
        for mark in filter(None, (pthread, *held)):
            self._by_mark.setdefault(mark, []).append(thread)

    def in_the_way_of(self, tid: int, status: Status) -> tuple[Wait | None, Holder | None]:
        """Also gives the wait, with the thread that it joins."""
        wait, found = status.wait, self._by_mark.get(status.mark, [])
        if not wait or not found:
            return wait, None
        if wait.kind == Kind.THREAD:
            return wait._replace(joined=found[0].tid if wait.is_endless else 0), None
        if wait.kind == Kind.GIL or status.mark in self._pthreads:
            # Threads are read in turn, so several can have had the GIL. A waiter can seem to have it or an RLock itself
            # only because its wait has just ended.
            return wait, next((each for each in found if each.tid != tid), None)
        return wait, None if found[1:] else found[0]
