"""How the heap probe's estimates compare with the resident size, and how both have changed over time."""

from collections.abc import Iterator
from math import hypot
from typing import NamedTuple

from stillframe.sampler.model.units import amount

# For each thing that the probe could not follow: what is missing, and the remedy.
UNSEEN = {
    "malloc": "native memory, as the program's malloc comes before the probe's. Set LD_PRELOAD for stillframe itself, "
    "and not in a script that it runs",
    "pages": "anonymous mappings, as this kernel does not tell which of their pages are resident",
    "mappings": "some anonymous mappings, as the probe follows no more than 65,536, of 256 GiB in all",
    "forks": "some forked children, for whose tables there was no descriptor or memory. Raise the program's limits",
}
_ERRORS = 3  # an estimate may be this many standard errors off


class Estimate(NamedTuple):
    bytes: int = 0
    error: int = 0  # the standard error
    repeated: int = 0  # the part that is forks' copies of blocks which are counted already

    def plus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.bytes + other.bytes, round(hypot(self.error, other.error)), self.repeated + other.repeated)

    def __str__(self) -> str:
        return f"{amount(self.bytes, 'bytes')} ± {amount(self.error, 'bytes')}"


class History(NamedTuple):
    """The highest sizes in each step of time."""

    times: tuple[int, ...] = ()  # in milliseconds since the profile's start
    live: tuple[int, ...] = ()
    resident: tuple[int, ...] = ()


class HeapUse(NamedTuple):
    """Sizes are in bytes, and added up over processes."""

    live: Estimate = Estimate()
    peak: Estimate = Estimate()  # with each process at its own
    peak_time: int | None = None  # in nanoseconds since the profile's start, if there is one process
    files: int = 0  # the part of the resident size that is mapped files
    live_when_seen: int | None = None  # set if a process ended some time after its resident size was last read
    unseen: tuple[str, ...] = ()
    history: History | None = None
    processes: int = 1
    lost: int = 0  # what the samples that found no room stood for

    def plus(self, other: "HeapUse") -> "HeapUse":
        seen = [each.live.bytes if each.live_when_seen is None else each.live_when_seen for each in (self, other)]
        return HeapUse(
            live=self.live.plus(other.live),
            peak=self.peak.plus(other.peak),
            files=self.files + other.files,
            live_when_seen=None if self.live_when_seen is other.live_when_seen is None else sum(seen),
            unseen=tuple(sorted({*self.unseen, *other.unseen} & UNSEEN.keys())),
            processes=self.processes + other.processes,
            lost=self.lost + other.lost,
        )


def heap_lines(use: HeapUse, resident: int | None, peak_resident: int | None) -> Iterator[str]:
    """The first two give an estimate with its standard error, and what it leaves unexplained."""
    live, peak = f"heap: an estimated {use.live}", f"peak: an estimated {use.peak}"
    peak += "" if use.peak_time is None else f", after {amount(use.peak_time, 'nanoseconds')}"
    if resident is None or peak_resident is None:
        yield from (f"{each}; the resident size is not known" for each in (live, peak))
    elif use.live_when_seen is None:
        yield f"{live}; resident {_size(resident)}, {_rest(resident, use.live, use.files)}"
        yield f"{peak}; peak resident {_size(peak_resident)}, {_rest(peak_resident, use.peak)}"
    else:  # these sizes were read before the end, perhaps while pages were still being filled
        rest = f", {_rest(resident, Estimate(use.live_when_seen))}" * (resident >= use.live_when_seen)
        yield f"{live}; when last read it was {_size(use.live_when_seen)}, and resident {_size(resident)}{rest}"
        rest = f", {_rest(peak_resident, use.peak)}" * (peak_resident >= use.peak.bytes)
        yield f"{peak}; peak resident at least {_size(peak_resident)}{rest}"
    if use.processes > 1:
        together = (
            f"; the most that they were seen to hold at once is {_size(max(use.history.live, default=0))}"
            if use.history
            else ""
        )
        yield f"processes: {use.processes}, added up with each at its own peak{together}"
    if use.live.repeated or use.peak.repeated:
        yield (
            f"repeated: {_size(use.live.repeated)} of the heap and {_size(use.peak.repeated)} of the peak are what "
            "forks inherited, which they may still share"
        )
    if use.lost:
        yield f"lost: the samples that found the table full stood for {_size(use.lost)}, live or not"
    yield from (f"not seen: {UNSEEN[each]}" for each in use.unseen if each in UNSEEN)


def _size(size: int) -> str:
    return amount(size, "bytes")


def _rest(resident: int, heap: Estimate, files: int = 0) -> str:
    if heap.bytes - resident > _ERRORS * heap.error:
        return f"so about {_size(heap.bytes - resident)} of the heap is not resident, as when it is never touched"
    if (rest := resident - heap.bytes) <= 0:
        return "with nothing unexplained"
    part = f" ({_size(files)} is code and mapped files)" * (0 < files <= rest)
    return f"of which {_size(rest)} is unexplained{part}"
