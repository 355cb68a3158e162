"""How much of a process's memory a search for holders has reached, and how surely."""

from collections.abc import Iterator
from typing import NamedTuple

from stillframe.sampler.model.units import amount

_NOTABLE_BYTES, _NOTABLE_SHARE = 4 << 20, 0.05  # less growth of what is unexplained is the allocators' own


class Reach(NamedTuple):
    """Sizes are in bytes. Files use these field names."""

    reached: int = 0
    error: int = 0  # of `reached`, from sampling: three standard deviations
    padding: int = 0  # what the allocators add to the objects that were reached
    mapped: int = 0  # the part of the resident size that files and shared memory back
    dumped: int = 0  # for a core file, which has no resident size: its anonymous memory
    processes: int = 0

    objects: int = 0  # an estimate, if `objects_read` is less
    objects_read: int = 0
    is_sampled: bool = False
    shared: int = 0  # the part of `reached` in objects that several sampled ones refer to
    smallest: int = 0  # a path that holds less is counted as `[smaller]`

    changed: int = 0  # references that led to no object, however often they were read
    unopened: int = 0  # objects whose references were not followed, for lack of time or room
    is_out_of_time: bool = False
    is_coarse: bool = False  # there were too many paths, so some bytes are under a shorter one

    def unexplained(self, resident: int | None) -> int:
        return (resident or self.dumped) - self.reached - self.padding - self.mapped

    def plus(self, other: "Reach") -> "Reach":
        """Errors add up as they are, since forks share theirs."""
        pairs = zip(self, other, strict=True)
        total = Reach._make(one or two if isinstance(one, bool) else one + two for one, two in pairs)
        return total._replace(smallest=max(self.smallest, other.smallest))


def reach_lines(reach: Reach, resident: int | None) -> Iterator[str]:
    whole, of = (resident, "the resident size") if resident else (reach.dumped, "the core's anonymous memory")
    size = f"an estimated {_size(reach.reached)}" + f" ± {_size(reach.error)}" * reach.is_sampled
    share = f", {reach.reached / whole:.0%} of {of}" if whole else ""
    if reach.is_sampled:
        yield f"reached: {size}{share}, from {reach.objects_read:,} of about {reach.objects:,} objects"
    else:
        yield f"reached: {size}{share}, in {reach.objects:,} objects, with no sampling error"
    if whole:
        yield _rest(reach, whole)
    if reach.shared > reach.error:
        yield f"shared: {_size(reach.shared)} is shared among sampled objects, and may be off by more than the error"
    if reach.changed:
        yield f"unknown: what {reach.changed:,} of the references lead to, as they changed meanwhile or are damaged"
    if reach.is_out_of_time or reach.unopened:
        cause = "time" if reach.is_out_of_time else "room"
        left = f", with at least {reach.unopened:,} objects still to look into" * bool(reach.unopened)
        yield f"incomplete: the search ran out of {cause}{left}, so holders may be larger than they seem"
    if reach.is_coarse:
        yield "coarse: there were too many paths, so some end before the object that holds the memory"


def reach_remarks(before: Reach, after: Reach, residents: tuple[int | None, int | None]) -> Iterator[str]:
    """What a comparison of holders cannot show."""
    if before.processes != after.processes:
        yield (
            f"Before has {before.processes} processes and after has {after.processes}. What each of them holds changes "
            "with their number, so compare one with --where pid=PID."
        )
    old, new = (max(each.unexplained(resident), 0) for each, resident in zip((before, after), residents, strict=True))
    if new - old > max(_NOTABLE_BYTES, _NOTABLE_SHARE * before.reached, (after.reached - before.reached) / 2):
        yield (
            f"Unexplained memory grew by {_size(new - old)}, under no holder. To see who allocates it, start the "
            "program as `stillframe heap -- CMD`."
        )


def _rest(reach: Reach, whole: int) -> str:
    known = f"{_size(reach.padding)} of allocators' padding" + f" and {_size(reach.mapped)} of files" * bool(
        reach.mapped
    )
    if (rest := reach.unexplained(whole)) >= -reach.error:
        return f"unexplained: {_size(max(rest, 0))}, besides {known}"
    return f"unexplained: nothing; with {known}, {_size(-rest)} more is held than resident: untouched, or swapped out"


def _size(size: int) -> str:
    return amount(size, "bytes")
